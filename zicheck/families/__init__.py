"""Count families, and regression on any of them.

A family is a file with an object that follows `family.Family`. `compare` fits those listed here.
"""

from zicheck.families.family import Family
from zicheck.families.hurdle import HURDLE_NB, HURDLE_POISSON, ZERO_ALTERED_NB, ZERO_ALTERED_POISSON
from zicheck.families.nb import NB
from zicheck.families.poisson import POISSON
from zicheck.families.zinb import ZINB
from zicheck.families.zip import ZIP

FAMILIES: tuple[Family, ...] = (POISSON, NB, ZIP, ZINB, HURDLE_POISSON, HURDLE_NB)
# The same rows of the table, where the offset is a model's mean.
FAMILIES_ON_MEANS: tuple[Family, ...] = (
    POISSON,
    NB,
    ZIP,
    ZINB,
    ZERO_ALTERED_POISSON,
    ZERO_ALTERED_NB,
)
