import re

import pytest

import zicheck
from zicheck.findings import FINDING_CODES, VERDICTS
from zicheck.outputs.advice import advise
from zicheck.outputs.sections import summary_sections
from zicheck.outputs.terminal import terminal_text


def flat(sections):
    return " ".join(terminal_text(sections).split())


def test_the_screen_answers_three_questions_and_gives_one_step(checked):
    text, zeros = " ".join(repr(checked).split()), checked.summary["zeros"]
    assert len(text.split()) <= 200
    parts = [
        "demo: Poor fit",
        "1. Which likelihood should I use? Zero-inflated NB, for now (zinb)",
        "2. Does the model fit the counts? No (poor)",
        f"{zeros['observed']:,} zeros observed, {zeros['expected']:,.0f} expected",
        f"D0 {zeros['d0']:+.2f}",
        "3. Where are the extra zeros? In 6 genes (widespread_excess)",
        f"What to do next {advise(checked.summary).problem}",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_verbose_gives_the_rest(checked):
    text = flat(summary_sections(checked, verbose=True))
    assert all(finding.message in text for finding in checked.findings)
    assert "The model was trained on all but the held-out cells" in text
    assert "other genes, zeros that the model did not predict have a simpler cause" in text


def test_a_crowded_screen_keeps_to_200_words_and_says_what_it_left_out(checked):
    notes = [f"Note {number} is about the many columns of this table" for number in range(12)]
    findings = [{"code": code, "message": "Some are off. Mend them."} for code in FINDING_CODES]
    summary = checked.summary | {"findings": findings, "unused_annotation": {"name": "donor"}}
    summary["input"] = summary["input"] | {"notes": notes}
    crowded = zicheck.Result(summary, checked.tables)
    text = flat(summary_sections(crowded))
    assert len(text.split()) <= 200
    assert notes[0] in text and "--verbose gives more notes and findings" in text
    assert notes[-1] in flat(summary_sections(crowded, verbose=True))


def test_an_inverted_dispersion_gets_no_all_clear(sample_data):
    sound, inverted = (
        terminal_text(
            summary_sections(zicheck.check(sample_data / "clean.h5ad", **given)), colour=True
        )
        for given in ({}, {"alpha": "var/theta"})
    )
    assert sound.startswith("\x1b[1;36mclean: The negative binomial (NB) explains the zeros")
    assert inverted.startswith("\x1b[1;31mclean: The dispersion looks inverted")
    assert "--theta" in inverted.partition("What to do next")[2]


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
