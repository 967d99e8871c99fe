import pytest

import zicheck
from zicheck.catalogue import ANALYSES
from zicheck.commands.gates import Gate
from zicheck.findings import FINDING_CODES, VERDICTS
from zicheck.outputs.samples import SAMPLE_COLUMNS

SUMMARY = {
    "command": "check",
    "sample": "s",
    "versions": {"zicheck": zicheck.__version__},
    "input": {"cells": 10, "genes": 4, "total_counts": 250},
    "zeros": {"observed": 10, "entries": 40, "d0": -2.5, "excess_points": None},
    "decoder": {"median_theta": None},
    "verdict": "no_excess",
    "decoder_fit": "poor",
    "gene_verdicts": {"excess": 10},
    "findings": [{"code": "means_misfit"}],
}


@pytest.mark.parametrize(
    ("verdict", "hits"),
    [
        ("no_excess", ["no_excess"]),
        ("isolated_excess", ["isolated_excess"]),
        ("widespread_excess", ["isolated_excess", "widespread_excess"]),
        ("cannot_tell", ["cannot_tell"]),
    ],
)
def test_which_codes_a_verdict_trips(verdict, hits):
    gate = Gate([*VERDICTS, "unused_pi", "means_misfit"])
    assert gate.tripped(SUMMARY | {"verdict": verdict}) == [*hits, "means_misfit"]


@pytest.mark.parametrize(
    ("condition", "trips"),
    [
        ("Poor-Fit", True),
        ("genes_excess>10", False),
        (" Genes-Excess >= 10 ", True),
        ("genes_excess<10", False),
        ("genes_excess<=10", True),
        ("genes_excess==10", True),
        ("genes_excess!=10", False),
        ("d0<-2", True),
        ("d0>-25e-1", False),
        ("depth=25", True),
        ("zero_fraction>.24", True),
        ("median_theta>1e6", True),  # null is the Poisson limit
    ],
)
def test_conditions(condition, trips):
    assert bool(Gate(condition).tripped(SUMMARY)) == trips


@pytest.mark.parametrize(
    ("fail_on", "words"),
    [
        ([], "missing"),
        ("", "missing"),
        (" , ", "missing"),
        (None, "not text"),
        ([True], "not text"),
        ("genes_excess", "in quotes"),
        ("genes_excess>", "not a number"),
        ("genes_excess>nan", "not a number"),
        ("genes_excess>1,000", "'000'"),
        ("verdict==no_excess", "not a numeric column"),
    ],
)
def test_a_gate_that_means_nothing_is_refused(fail_on, words):
    with pytest.raises(zicheck.UsageError, match=words):
        zicheck.gate(zicheck.Result(SUMMARY, {}), fail_on)


def test_a_question_without_an_answer_does_not_pass():
    with pytest.raises(zicheck.InputError, match="no answer to excess_points>1"):
        Gate("excess_points>1").tripped(SUMMARY)
    assert Gate("heavy_tail").tripped(SUMMARY) == []
    old = SUMMARY | {"versions": {"zicheck": "0.1.0"}}
    assert Gate("unused_pi").tripped(old) == []
    with pytest.raises(zicheck.InputError, match="no answer to heavy_tail"):
        Gate("heavy_tail").tripped(old)


def test_a_check_answers_every_condition(sample_data):
    numeric = [f"{name}>-1e9" for name, each in SAMPLE_COLUMNS.items() if each.dtype != "object"]
    result = zicheck.check(sample_data / "clean.h5ad")
    assert zicheck.gate(result, [*numeric, "poor_fit", *FINDING_CODES]) == numeric


def test_one_rule_for_a_file_a_batch_and_a_folder(cli):
    for line in ("demo.h5ad --out one", "clean.h5ad demo.h5ad --out two", "gate one", "gate two"):
        done = cli(line, "--fail-on", "genes_excess > 0")
        assert done.status == 4 and "demo: --fail-on tripped by genes_excess>0" in done.err
        assert "clean: --fail-on" not in done.err
    assert zicheck.gate("two", "genes_excess>0,cells>1e9") == ["genes_excess>0"]
    assert cli("d0 demo.h5ad --fail-on d0>3").status == 4
    assert cli("d0 demo.h5ad --fail-on genes_excess>0").status == 2


def test_poor_fit_trips_on_a_decoder_that_is_far_off(cli):
    assert cli("clean.h5ad --fail-on poor_fit").status == 0
    assert cli("clean.h5ad --alpha var/theta --fail-on poor_fit").status == 4
    assert cli("d0 clean.h5ad --fail-on poor_fit").status == 2


@pytest.mark.parametrize(
    ("command", "code"),
    [("d0", "heavy_tail"), ("zeros", "group_misfit"), ("compare", "too_few_zeros")],
)
def test_a_finding_that_the_command_never_looks_for_is_refused(command, code, cli):
    assert cli(f"{command} clean.h5ad --fail-on {code}").status == 2


@pytest.mark.parametrize("command", ANALYSES)
def test_what_a_command_finds_is_not_refused(command, sample_data):
    result = getattr(zicheck, command)(sample_data / "demo.h5ad", mean="mu", alpha="var/theta")
    Gate([finding.code for finding in result.findings]).require_command(command)
