"""The components that the verdict regresses on."""

import numpy as np

from zicheck.builtin.components import Components, Scores, fit_components, most_variable
from zicheck.passes.gather import GeneMajor
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run

# A wide prior on standardised slopes: it keeps a gene that is off in some cells finite.
RIDGE = 0.01


def choose_features(run: Run, margins: Margins) -> np.ndarray:
    """The genes that components are computed from."""
    return most_variable(margins.variability, margins.testable(run.options) & run.has_library)


def components_of(
    run: Run, margins: Margins, gathered: GeneMajor, part: int = 0, thorough: bool = False
) -> tuple[Components, Scores]:
    features = choose_features(run, margins)
    counts, library = gathered.counts(features, part), margins.library[gathered.parts[part]]
    return fit_components(
        counts, library, features, margins.variability, thorough, run.options.seed, run.local
    )
