"""What each command prints once it is parsed. Each function returns the exit status."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import zicheck
from zicheck.catalogue import ANALYSES
from zicheck.cli import streams
from zicheck.cli.flags import settings
from zicheck.commands import single
from zicheck.commands.batch import run_batch
from zicheck.commands.gates import Gate
from zicheck.errors import InputError, ZicheckError
from zicheck.options import Options
from zicheck.outputs import files, listings
from zicheck.outputs.folder import Destination
from zicheck.outputs.ownership import REPORT, SAMPLES, SUMMARY
from zicheck.outputs.samples import samples_table
from zicheck.outputs.sections import Section, summary_sections
from zicheck.outputs.versus import versus_sections, versus_table
from zicheck.outputs.wording import Summary
from zicheck.result import ResultData

Given = dict[str, Any]  # the options that were given, by name
GATE_TRIPPED = 4


def analyse(given: Given, command: str, file: str) -> int:
    analysis, destination = ANALYSES[command], _destination(given)
    if rule := _gate(given):
        rule.require_command(command)
    with streams.working("quiet" in given) as progress:
        options = Options(**settings(given), progress=progress)
        result = single.run(command, file, options, destination)
    main = result.tables[analysis.tables[0]]
    _show(given, lambda: summary_sections(result, "verbose" in given), result.summary, lambda: main)
    if destination:
        page = f"; open {destination.folder / REPORT}" if analysis.judges else ""
        _notice(given, f"results are in {destination.folder}{page}")
    elif analysis.judges and given.get("format", "text") == "text":
        _notice(given, "nothing was written; --out DIR gives the report and the tables")
    return _gate_status(rule, rule.tripped, result.summary) if rule else 0


def batch(given: Given, *paths: str) -> int:
    rule, destination, statuses = _gate(given), _destination(given), []
    details: list[Section] = []

    def finished(name: str, outcome: ResultData | Exception) -> None:
        if isinstance(outcome, ResultData):
            if "verbose" in given:
                details.extend(summary_sections(outcome, verbose=True))
            statuses.append(_gate_status(rule, rule.tripped, outcome.summary) if rule else 0)
            return
        streams.say_error(outcome)
        statuses.append(InputError.exit_status if isinstance(outcome, ZicheckError) else 1)
        if destination and (destination.folder / name / SUMMARY).exists():
            streams.say(f"{destination.folder / name} still holds the results of an earlier run")

    with streams.working("quiet" in given) as progress:
        options = Options(**settings(given), progress=progress)
        summaries = run_batch(paths, given.get("samples"), options, destination, finished)
    samples = samples_table(summaries)
    _show(given, lambda: details + listings.batch_sections(samples), summaries, lambda: samples)
    if destination:
        top = destination.folder
        _notice(given, f"{top} has {SAMPLES} and a folder for each sample; open {top / REPORT}")
    return _worst(statuses)


def inspect(given: Given, file: str) -> int:
    with streams.working("quiet" in given) as progress:
        found = zicheck.inspect(file, **settings(given), progress=progress)
    sections, table = listings.inspection_sections, listings.inspection_table
    _show(given, lambda: sections(found), found, lambda: table(found))
    return 0


def export(given: Given, file: str, dest: str) -> int:
    with streams.working("quiet" in given) as progress:
        zicheck.export(file, dest, force="force" in given, **settings(given), progress=progress)
    _notice(given, f"wrote {dest}")
    return 0


def versus(given: Given, *folders: str) -> int:
    _destination(given)
    comparison = zicheck.versus(*folders, out=given.get("out"), force="force" in given)
    _show(given, lambda: versus_sections(comparison), comparison, lambda: versus_table(comparison))
    if "out" in given:
        _notice(given, f"the comparison is in {given['out']}")
    return 0


def gate(given: Given, folder: str) -> int:
    rule, statuses = Gate(given.get("fail_on", ())), []
    for summary in files.load_summaries(Path(folder).expanduser()).values():
        statuses.append(_gate_status(rule, rule.tripped_by_check, summary))
        if not statuses[-1]:
            _notice(given, f"{summary['sample']}: passed{_evidence(rule, summary)}")
    return _worst(statuses)


def schema(given: Given) -> int:
    streams.emit([files.schema_text()])
    return 0


def _destination(given: Given) -> Destination | None:
    if "out" in given:
        return Destination(Path(given["out"]).expanduser(), "force" in given)
    if "force" in given:
        _notice(given, "--force was not used: without --out, nothing is written.")
    return None


def _gate(given: Given) -> Gate | None:
    return Gate(given["fail_on"]) if "fail_on" in given else None


def _gate_status(rule: Gate, tripped_by: Callable[[Summary], list[str]], summary: Summary) -> int:
    try:
        tripped = tripped_by(summary)
    except InputError as error:
        streams.say_error(error)
        return error.exit_status
    sample = summary["sample"]
    if tripped:
        streams.say(
            f"{sample}: --fail-on tripped by {', '.join(tripped)}{_evidence(rule, summary)}"
        )
        return GATE_TRIPPED
    if summary.get("verdict") == "cannot_tell":
        streams.say(
            f"{sample}: the gate passes, but the verdict is cannot_tell, so an excess is not "
            "ruled out. Add --fail-on cannot_tell to stop on that."
        )
    return 0


def _evidence(rule: Gate, summary: Summary) -> str:
    facts = [f"{column} is {value:.10g}" for column, value in rule.compared_values(summary).items()]
    facts += [f"the verdict is {summary['verdict']}"] if "verdict" in summary else []
    return f" ({'; '.join(facts)})" if facts else ""


def _worst(statuses: list[int]) -> int:
    """A bug (1) comes before unusable input (3), and that before a tripped gate (4)."""
    return min(filter(None, statuses), default=0)


def _show(given: Given, sections: Callable, document: Any, table: Callable) -> None:
    if given.keys() & {"format", "verbose"} or not given.keys() >= {"quiet", "out"}:
        streams.show(given.get("format", "text"), sections, document, table)


def _notice(given: Given, message: str) -> None:
    if "quiet" not in given:
        streams.say(message)
