"""Every number that the verdict depends on, with its reason."""

from dataclasses import dataclass, fields

from zicheck.options import Options


@dataclass(frozen=True)
class Thresholds:
    # Users set these; docs/options.md explains them.
    fdr: float
    min_mean: float
    min_nonzero: int
    min_pi: float
    min_extra_zeros: float
    min_gain: float
    clear_pi: float

    # A gene needs this many counts of 3 or more. Its scale and theta can match any numbers of
    # ones and twos, so only larger counts tell extra zeros from dispersion.
    least_large_counts: int = 3
    # Counts are set aside where the NB expects only this many in a gene. A few large counts would
    # otherwise lower theta, and hide extra zeros.
    outliers_by_chance: float = 0.1
    # A refit explains a gene's zeros if its p is above this. That p is not adjusted for the
    # number of genes, since the gene was significant after that adjustment already.
    explained_p: float = 0.01
    # An scVI that reuses a gene's counts gave sound genes likelihood ratios of up to 39, or 0.016
    # a cell. A call above both of these needs no second opinion, ...
    strong_lr: float = 50.0
    strong_lr_per_cell: float = 0.02
    # ... unless the gene holds this share of all counts: it then shows in each cell's total, and
    # so in means that are scaled to that total.
    abundant_share: float = 0.01
    # Where an scVI had memorised extra zeros, P(0) explained 0.3 or more of the zeros' variance.
    zero_variance_explained: float = 0.25
    # A smaller surplus of zeros per cell is not worth a search for its covariate.
    least_traced_surplus: float = 0.005
    # `no_excess` for the whole needs this many assessed genes, and this share of the tested ones.
    least_assessed_genes: int = 20
    least_assessed_share: float = 0.1
    # An excess is widespread from this many genes, and this share of the assessed ones.
    widespread_genes: int = 5
    widespread_share: float = 0.05

    @classmethod
    def of(cls, options: Options) -> "Thresholds":
        names = (field.name for field in fields(cls) if hasattr(options, field.name))
        return cls(**{name: getattr(options, name) for name in names})
