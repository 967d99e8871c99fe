import re

import pytest

import zicheck
from zicheck.findings import VERDICTS
from zicheck.outputs.sections import summary_sections
from zicheck.outputs.terminal import terminal_text


@pytest.mark.parametrize("verdict", VERDICTS)
def test_no_verdict_speaks_of_p_values_or_a_mechanism(verdict, checked):
    summary = checked.summary | {"verdict": verdict}
    assert not re.search("p-value|dropout", repr(zicheck.Result(summary, checked.tables)))


@pytest.mark.parametrize("width", [30, 50, 80])
def test_a_narrow_terminal_loses_no_number(width, checked):
    sections = summary_sections(checked, verbose=True)
    narrow = terminal_text(sections, width)
    assert max(map(len, narrow.splitlines())) <= width
    numbers = [set(re.findall(r"\d[\d,.]*\d", text)) for text in (terminal_text(sections), narrow)]
    assert numbers[0] == numbers[1]


def test_names_stay_text(awkward):
    for name in awkward.genes["gene"]:
        genes = awkward.genes[awkward.genes["gene"] == name]
        text = terminal_text(
            summary_sections(zicheck.Result(awkward.summary, {"genes": genes}), True)
        )
        assert text.replace("\n", "").isprintable()
        assert name in text or not name.isprintable()
    assert "\\x1b[2Jwipe\\x9b" in text
