"""Nothing that the user gives is dropped in silence, and a wrong type is a usage error."""

import json

import anndata
import numpy as np
import pytest

import zicheck
from zicheck.options import OPTION_TYPES, Options, flag

SINGLE = [name for name, kind in OPTION_TYPES.items() if kind not in (bool, list)]


@pytest.mark.parametrize("name", [*sorted({*SINGLE} - {"progress"}), "out", "format", "samples"])
def test_a_second_value_is_refused(name, cli):
    done = cli(f"demo.h5ad {flag(name)} 1 {flag(name)} 2")
    assert done.status == 2 and f"{flag(name)}: takes one value" in done.err


def test_the_same_value_twice_is_one(cli):
    printed = cli("d0 demo.h5ad --seed 2 --seed 2 --format json").out
    assert json.loads(printed)["options"]["seed"] == 2


@pytest.mark.parametrize(
    "keywords",
    [
        {"replicates": 1e3},
        {"replicates": "500"},
        {"seed": None},
        {"seed": True},
        {"threads": 1.5},
        {"fdr": "0.1"},
        {"fdr": np.nan},
        {"fdr": np.array([0.1, 0.2])},
        {"scale_by_library": "false"},
        {"trust_model": None},
        {"method": None},
        {"latent": np.arange(2)},
        {"genes": 5},
        {"genes": np.ones((2, 2))},
        {"by": 5},
        {"within": ["a", "b"]},
        {"within": ""},
        {"sample_name": 5},
        {"model": ["nb", "zinb"]},
        {"max_memory": None},
        {"progress": True},
    ],
    ids=str,
)
def test_a_wrong_type_is_a_usage_error(keywords):
    with pytest.raises(zicheck.UsageError, match=next(iter(keywords)).replace("_", "-")):
        zicheck.check("absent.h5ad", **keywords)


def test_numpy_scalars_and_any_letter_case_are_taken():
    options = Options(seed=np.int64(3), fdr=np.float32(0.25), trust_model=np.True_, method="ML")
    assert (options.seed, options.fdr, options.trust_model, options.method) == (3, 0.25, True, "ml")


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        ("check", {"covariates": "batch"}),
        ("check", {"method": "moments"}),
        ("check", {"trust_model": True}),
        ("d0", {"by": "batch"}),
        ("d0", {"replicates": 9}),
        ("compare", {"theta": 2}),
        ("residuals", {"within": "batch"}),
    ],
)
def test_an_unused_option_is_named(command, keywords, cli):
    ((name, value),) = keywords.items()
    words = f"{flag(name)} was not used"
    with pytest.warns(UserWarning, match=words):
        result = getattr(zicheck, command)("clean.h5ad", **keywords)
    assert words in result.summary["input"]["notes"][0]
    assert words in cli(f"{command} clean.h5ad {flag(name)} {'' if value is True else value}").err


def test_the_built_in_model_uses_annotations_in_every_command(cli):
    assert "not used" not in cli("d0 clean.h5ad --model builtin --by batch").err


def test_force_without_out_is_named(cli):
    assert "--force was not used" in cli("d0 clean.h5ad --force").err


@pytest.mark.parametrize("command", ["d0", "residuals --by batch", "inspect"])
def test_control_codes_do_not_reach_a_pipe(command, cli):
    adata = anndata.read_h5ad("clean.h5ad")
    name = "\x1b[2J\x9b\rx"
    adata.var_names = [name, *adata.var_names[1:]]
    adata.obs["batch"] = adata.obs[name] = [name, "b"] * (adata.n_obs // 2)
    adata.write_h5ad("names.h5ad")
    printed = cli(f"{command} names.h5ad --format tsv").out
    assert r"\x1b[2J\x9b\rx" in printed and not set(printed) & set("\x1b\x9b\r")


def test_verbose_adds_to_the_summary_of_a_file_and_of_a_batch(cli):
    short, whole = cli("demo.h5ad").out, cli("demo.h5ad --verbose").out
    assert len(whole.split()) > len(short.split())
    assert whole in cli("demo.h5ad clean.h5ad --verbose").out


def test_inspect_repeats_every_option_in_its_command(cli):
    given = "--seed 3 --fdr 0.05 --sample-name x"
    assert given in json.loads(cli(f"inspect demo.h5ad {given} --format json").out)["command"]
