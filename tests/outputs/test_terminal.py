import re

import pytest

import zicheck
from zicheck.findings import VERDICTS
from zicheck.outputs import wording
from zicheck.outputs.sections import summary_sections
from zicheck.outputs.terminal import terminal_text


def test_the_summary_opens_with_the_answer_and_ends_with_the_next_step(checked):
    text, summary = " ".join(repr(checked).split()), checked.summary
    assert text.startswith(f"demo: {wording.headline(summary)}")
    assert f"{summary['assessment']['assessed']} of {len(checked.genes)} genes could be" in text
    assert "Latent states are held fixed. The model was trained on all but the held-out" in text
    assert text.index("percentage points") < text.index("D0")
    assert all(finding.message in text for finding in checked.findings)
    assert text.endswith(wording.next_step(summary))


@pytest.mark.parametrize("verdict", VERDICTS)
def test_no_verdict_speaks_of_p_values_or_a_mechanism(verdict, checked):
    summary = checked.summary | {"verdict": verdict}
    assert not re.search("p-value|dropout", repr(zicheck.Result(summary, checked.tables)))


def test_an_excess_within_a_group_is_not_waved_through(checked):
    clean = {"verdict": "no_excess", "gene_verdicts": {"excess": 0}}
    step = wording.next_step(checked.summary | clean)
    assert "within a group of batch" in step and "Keep the NB" not in step


@pytest.mark.parametrize("width", [30, 50, 80])
def test_a_narrow_terminal_loses_no_number(width, checked):
    sections = summary_sections(checked)
    narrow = terminal_text(sections, width)
    assert max(map(len, narrow.splitlines())) <= width
    numbers = [set(re.findall(r"\d[\d,.]*\d", text)) for text in (repr(checked), narrow)]
    assert numbers[0] == numbers[1]


def test_names_stay_text(awkward):
    for name in awkward.genes["gene"]:
        genes = awkward.genes[awkward.genes["gene"] == name]
        text = repr(zicheck.Result(awkward.summary, {"genes": genes}))
        assert text.replace("\n", "").isprintable()
        assert name in text or not name.isprintable()
    assert "\\x1b[2Jwipe\\x9b" in text
