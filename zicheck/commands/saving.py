"""A result as the folder that --out writes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from zicheck.catalogue import ANALYSES
from zicheck.outputs.files import json_text
from zicheck.outputs.folder import Destination
from zicheck.outputs.ownership import MULTIQC, REPORT, SUMMARY, file_ids, input_paths
from zicheck.outputs.samples import multiqc_table
from zicheck.outputs.tsv import tsv_chunks
from zicheck.result import ResultData


def save(result: ResultData, destination: Destination) -> None:
    summary = result.summary
    contents: dict[str, Iterable[str | bytes]] = {
        f"{name}.tsv": tsv_chunks(table) for name, table in result.tables.items()
    }
    if ANALYSES[summary["command"]].judges:
        contents[REPORT] = _page(result)
        contents[MULTIQC] = [json_text(multiqc_table(summary))]
    contents[SUMMARY] = [json_text(summary)]  # last: a workflow takes it as the sign of success
    # A result that was loaded knows its inputs only from its summary.
    inputs = result.inputs or input_paths([summary["input"]["file"]], summary["options"])
    replace(destination, inputs=destination.inputs | file_ids(inputs)).write(contents)


def _page(result: ResultData) -> Iterator[str]:
    from zicheck.report.page import report_html  # only a run that writes a page imports it

    yield report_html(result)
