"""Does the negative binomial explain the zeros in single-cell counts, and if not, why not?"""

from zicheck.version import __version__

__all__ = ["__version__"]
