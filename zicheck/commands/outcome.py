"""What a command has found, before it becomes a result."""

from typing import Any, NamedTuple

from scipy.sparse import csr_array

from zicheck.findings import Finding
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run


class Outcome(NamedTuple):
    run: Run  # with the decoder that was checked
    margins: Margins
    summary: dict[str, Any]
    tables: dict[str, Any]
    findings: list[Finding]
    extra_zeros: csr_array | None = None
