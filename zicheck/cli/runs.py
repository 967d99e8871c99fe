"""What each command does once it is parsed. Each function returns the exit status."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from zicheck import api
from zicheck.cli import streams
from zicheck.cli.flags import settings
from zicheck.columns import MAIN_TABLE
from zicheck.errors import InputError, UsageError, ZicheckError
from zicheck.findings import VERDICTS
from zicheck.options import Options
from zicheck.outputs import files, folder, listings
from zicheck.outputs.gate import gate_codes, require_verdict, tripped
from zicheck.outputs.samples import sample_names, samples_table
from zicheck.outputs.sections import summary_sections
from zicheck.outputs.tsv import tsv_chunks

Given = dict[str, Any]
GATE_TRIPPED = 4


def run(command: str, arguments: list[str], given: Given) -> int:
    given["fail_on"] = gate_codes(given.get("fail_on", ()))
    if command not in MAIN_TABLE:
        return _OTHERS[command](given, *arguments)
    if command != "check" and (verdicts := [c for c in given["fail_on"] if c in VERDICTS]):
        problem = f"`{command}` gives no verdict, so {verdicts[0]} could never trip"
        raise UsageError("--fail-on", problem, "Use `zicheck check`.")
    given["out"] = Path(given["out"]).expanduser() if "out" in given else None
    inputs = files.input_paths(arguments, given)
    if len(arguments) > 1:
        return _batch(arguments, given, inputs)
    if given["out"]:
        folder.files_to_replace(given["out"], folder.file_names(command), "force" in given, inputs)
    result = _analyse(command, arguments[0], given, inputs)
    main = result.tables[MAIN_TABLE[command]]
    _show(given, lambda: summary_sections(result), result.summary, lambda: main)
    if given["out"]:
        report = given["out"] / folder.REPORT
        _notice(given, f"results are in {given['out']}" + f"; open {report}" * (command == "check"))
    elif command == "check" and given.get("format", "text") == "text":
        _notice(given, "nothing was written; --out DIR gives the report and the tables")
    return _apply_gate(result.summary, given["fail_on"])


def _analyse(
    command: str, file: str, given: Given, inputs: list[Path], label: str = ""
) -> api.Result:
    with streams.working("quiet" in given, label) as progress:
        result = api.run(command, file, Options(**settings(given), progress=progress))
        if given["out"]:
            files.save(result, given["out"], "force" in given, inputs)
    return result


def _show(given: Given, sections: Callable, document: Any, table: Callable) -> None:
    if "format" in given or not ("quiet" in given and given.get("out")):
        streams.show(given.get("format", "text"), sections, document, table)


def _notice(given: Given, message: str) -> None:
    if "quiet" not in given:
        streams.say(message)


def _apply_gate(summary: dict[str, Any], codes: list[str]) -> int:
    sample, verdict = summary["sample"], summary.get("verdict")
    if hits := tripped(summary, codes):
        shown = f" (the verdict is {verdict})" if verdict else ""
        streams.say(f"{sample}: --fail-on tripped by {', '.join(hits)}{shown}")
        return GATE_TRIPPED
    if codes and verdict == "cannot_tell":
        streams.say(
            f"{sample}: the gate passes, but the verdict is cannot_tell, so an excess is not "
            "ruled out. Add --fail-on cannot_tell to stop on that."
        )
    return 0


def _worst(statuses: list[int]) -> int:
    """A bug comes before unusable input, and that before a tripped gate."""
    return min(filter(None, statuses), default=0)


def _batch(paths: list[str], given: Given, inputs: list[Path]) -> int:
    if "sample_name" in given:
        advice = "Leave it out: each sample is named after its file."
        raise UsageError("--sample-name", "cannot name several files", advice)
    out, force, names = given["out"], "force" in given, sample_names(paths)
    if out:
        folder.files_to_replace(out, [folder.SAMPLES], force, inputs, names)
        for name in names:
            folder.files_to_replace(out / name, folder.file_names("check"), force, inputs)
    summaries, statuses = [], []
    for number, (path, name) in enumerate(zip(paths, names, strict=True), 1):
        own = given | {"sample_name": name, "out": out and out / name}
        try:
            label = f"{name} ({number}/{len(paths)}): "
            summaries.append(_analyse("check", path, own, inputs, label).summary)
            statuses.append(_apply_gate(summaries[-1], given["fail_on"]))
        except Exception as error:
            if isinstance(error, ZicheckError):
                streams.say(f"error: {error}")
            else:
                streams.say_bug()
            statuses.append(InputError.exit_status if isinstance(error, ZicheckError) else 1)
            reason = " ".join(str(error).split("\n"))
            summaries.append({"sample": name, "input": {"file": path}, "error": reason})
            if out and folder.own_files(out / name):
                streams.say(f"{out / name} still holds the results of an earlier run")
    samples = samples_table(summaries)
    if out:
        folder.publish(out, {folder.SAMPLES: tsv_chunks(samples)}, force, inputs, names)
    _show(given, lambda: listings.batch_sections(samples), summaries, lambda: samples)
    if out:
        _notice(given, f"results are in {out}: {folder.SAMPLES}, and a folder for each sample")
    return _worst(statuses)


def _inspect(given: Given, file: str) -> int:
    with streams.working("quiet" in given) as progress:
        found = api.inspect(file, **settings(given), progress=progress)
    sections, table = listings.inspection_sections, listings.inspection_table
    _show(given, lambda: sections(found), found, lambda: table(found))
    return 0


def _export(given: Given, file: str, dest: str) -> int:
    with streams.working("quiet" in given) as progress:
        api.export(file, dest, force="force" in given, **settings(given), progress=progress)
    _notice(given, f"wrote {dest}")
    return 0


def _versus(given: Given, first: str, second: str) -> int:
    comparison = api.versus(first, second)
    sections, table = listings.versus_sections, listings.versus_table
    _show(given, lambda: sections(comparison), comparison, lambda: table(comparison))
    return 0


def _gate(given: Given, place: str) -> int:
    top, statuses = Path(place).expanduser(), []
    batch = folder.sample_statuses(top)
    for name, status in (batch or {"": "ok"}).items():
        if status != "ok":
            streams.say(f"error: {name}: its check failed; see {top / folder.SAMPLES}")
            statuses.append(InputError.exit_status)
            continue
        summary = files.load_summary(top / name)
        require_verdict(summary, str(top / name))
        if not given["fail_on"]:
            advice = "Give what to stop on, such as --fail-on isolated_excess."
            raise UsageError("--fail-on", "is missing", advice)
        statuses.append(_apply_gate(summary, given["fail_on"]))
        if not statuses[-1]:
            _notice(given, f"{summary['sample']}: passed (the verdict is {summary['verdict']})")
    return _worst(statuses)


def _schema(given: Given) -> int:
    streams.emit([files.schema_text()])
    return 0


_OTHERS: dict[str, Callable[..., int]] = {
    "inspect": _inspect,
    "export": _export,
    "versus": _versus,
    "gate": _gate,
    "schema": _schema,
}
