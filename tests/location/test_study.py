"""A quick, seeded part of the study that `make verify` runs in full."""

from verification import location
from verification.study import Study


def test_damaged_cells_are_found_among_rare_types():
    case = ("rare cell types", "stored decoder", location.DAMAGED_SHARE, 600)
    (cells,) = Study().repeat(location.damaged_cells, case, 1)
    assert cells.flagged[cells.damaged].mean() >= location.LEAST_FOUND
    assert cells.flagged[~cells.damaged].mean() <= location.MOST_FLAGGED


def test_limits_on_annotations_and_groups_hold():
    assert [row for row in location.measure_groups(Study(share=0.02)) if not row["passed"]] == []
