"""Every number that the verdict depends on, with its reason."""

from dataclasses import dataclass, fields

from zicheck.options import Options


@dataclass(frozen=True)
class Thresholds:
    # Users set these; docs/options.md explains them.
    fdr: float
    min_pi: float
    min_extra_zeros: float
    min_gain: float
    clear_pi: float

    # A refit has explained a gene's zeros once p is above this. It is not adjusted for the number
    # of genes, since the gene has passed that test already.
    explained_p: float = 0.01
    # The same level for D0.
    explained_d0: float = 2.33
    # Covariates that leave this share of a sample's likelihood ratio have changed nothing.
    unchanged_share: float = 0.8
    # A decoder's reuse of the counts gives likelihood ratios up to the larger of these.
    weak_lr: float = 25.0
    weak_lr_per_cell: float = 0.01
    # A gene with this share of all counts shows in means that are scaled to each cell's total.
    abundant_share: float = 0.01
    # Means are trusted if they add this log-likelihood per cell, and need no slope other than 1.
    informative_gain: float = 0.1
    calibrated_lr: float = 9.0
    # Genes whose zeros an scVI had learnt had half of those zeros' variance in P(0), or more.
    zero_variance_explained: float = 0.4
    # An autoencoder learns the zeros of no more genes than it has latent dimensions.
    most_learnt_genes: int = 10
    # A covariate is named as a cause if it improves the fit beyond doubt, and the surplus of zeros
    # per cell is large enough to be worth a repair.
    improves_p: float = 1e-4
    least_traced_surplus: float = 0.005
    # Smaller groups, and those past the largest, are pooled: a mean for each would fit noise.
    least_group_cells: int = 3
    most_groups: int = 200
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
