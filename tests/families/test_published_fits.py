"""Against fits by R's pscl, MASS and glmmTMB."""

import json
from itertools import groupby

import numpy as np
import pandas as pd

import zicheck
from tests.reference import make_adata
from zicheck.families import FAMILIES
from zicheck.families.design import Design
from zicheck.families.family import Fits
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows


def on_given_scale(design, columns, coefficients):
    given = np.column_stack([np.ones(len(columns)), columns.to_numpy(float)])
    return np.linalg.lstsq(given, design.matrix @ coefficients)[0]


def problems(shared):
    folder = shared / "data/reference"
    published = json.loads((folder / "fits.json").read_text())
    for key, group in groupby(
        published["fits"], lambda f: (f["dataset"], f["response"], f["design"])
    ):
        fits, frame = [fit for fit in group if fit["agreed"]], pd.read_csv(folder / f"{key[0]}.csv")
        offset = frame.library.to_numpy(float) if fits[0]["offset"] else None
        yield frame, offset, published["reference_levels"][key[0]], fits


def test_compare_reaches_every_agreed_fit(shared):
    checked = 0
    for frame, offset, _, fits in problems(shared):
        covariates = fits[0]["covariates"]
        adata = make_adata(
            frame[fits[0]["response"]].to_numpy(), **{c: frame[c].to_numpy() for c in covariates}
        )
        ours = zicheck.compare(adata, covariates=covariates, offset=offset).tables["families"]
        for fit in fits:
            row, agreed = ours.set_index("family").loc[fit["family"]], fit["values_agreed"]
            label = fit["response"], fit["design"], fit["family"]
            assert fit["loglik"] - 0.01 <= row.loglik <= fit["loglik"] + 0.05, label
            assert row.n_params == fit["n_params"], label
            assert row.status != "not_converged", label
            assert not agreed.get("theta") or abs(np.log(row.theta / fit["theta"])) < 0.002, label
            assert not agreed.get("pi") or abs(row.pi - fit["pi"]) < 0.001, label
            assert (
                not agreed.get("expected_zeros")
                or abs(row.expected_zeros - fit["expected_zeros"]) < 0.05
            ), label
            checked += 1
    assert checked == 167


def test_coefficients_agree(shared):
    checked = 0
    for frame, offset, baselines, fits in problems(shared):
        columns = (
            pd.get_dummies(frame[fits[0]["covariates"]], prefix_sep="")
            if fits[0]["covariates"]
            else frame[[]]
        )
        columns = columns.drop(
            columns=[name + level for name, level in baselines.items()], errors="ignore"
        )
        design, counts = Design(columns.to_numpy(float)), frame[fits[0]["response"]].to_numpy()
        rows = Rows.of_cells(counts[None], np.ones(len(frame)) if offset is None else offset)
        fitted = Fits(Regression(rows, design, tolerance=1e-7))
        ours = {family.name: fitted[family] for family in FAMILIES}
        names = ["(Intercept)", *columns]
        for fit in fits:
            found, expected = [], []
            if fit["values_agreed"].get("count_coef"):
                found += list(
                    on_given_scale(design, columns, ours[fit["family"]].counts.coefficients[0])
                )
                expected += [fit["count_coef"][name] for name in names]
            if fit["values_agreed"].get("zero_coef"):
                coefficients = ours[fit["family"]].hurdle.coefficients
                found += [
                    *on_given_scale(design, columns, coefficients[0, :-1]),
                    coefficients[0, -1],
                ]
                expected += [fit["zero_coef"].get(name, 0) for name in [*names, "log(library)"]]
            np.testing.assert_allclose(found, expected, atol=0.002, err_msg=str(fit["call"]))
            checked += bool(found)
    assert checked > 100
