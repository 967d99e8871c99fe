"""A hint: an annotation that the user did not name, and that would explain genes in excess."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from zicheck.findings import Finding
from zicheck.location.annotations import FileAnnotations
from zicheck.location.extra_zeros import GeneFits
from zicheck.maths.correlation import rank_correlation
from zicheck.passes.groups import Grouping, grouping_name, model_annotations
from zicheck.verdict.steps import Judgement
from zicheck.verdict.within import still_in_excess

_SCREENED_ENTRIES = 2**20
_FALSE_HINTS = 0.001  # the chance of any, over all annotations and genes
_LEAST_EFFECT = 0.1  # the groups must explain this times pi of the zeros' variance
_CONFIRMED_ANNOTATIONS, _CONFIRMED_GENES = 3, 20
_LEAST_SHARE_EXPLAINED = 0.1
_COPIES_THE_GENE = 0.9  # a rank correlation
_MISSING_ZEROS = 7.0  # where an NB expects this many zeros, P(none) is about 0.001


class _Candidate(NamedTuple):
    name: str
    grouping: Grouping
    p: np.ndarray  # per gene
    effect: np.ndarray


@dataclass(frozen=True)
class _Screen:
    """Score tests of whether the zeros of the genes in excess differ between groups."""

    counts: np.ndarray  # [cells, genes]
    nb_zero: np.ndarray  # P(0) of the fitted ZINB's NB part
    residual: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, means: np.ndarray, fits: GeneFits) -> "_Screen":
        nb_zero = fits.nb_zero(means)
        zero = fits.pi + (1 - fits.pi) * nb_zero
        return cls(counts, nb_zero, (counts == 0) - zero, zero * (1 - zero))

    def test(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's p-value, and the share of its zeros' variance that the groups explain."""
        codes = np.unique(codes, return_inverse=True)[1]
        members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        residual, variance = members @ self.residual, members @ self.variance + 1e-9
        residual -= variance * residual.sum(axis=0) / variance.sum(axis=0)
        # The 1 keeps a zero or two in a small group from counting for much.
        statistic, freedom = (residual**2 / (variance + 1)).sum(axis=0), max(len(residual) - 1, 1)
        p = chdtrc(freedom, statistic)
        if p.min() < _FALSE_HINTS:
            p[self._copied(members)] = 1
        return p, (statistic - freedom) / len(codes)

    def _copied(self, members: csr_array) -> np.ndarray:
        """Genes that the groups were made from: a group like "CD3E > 0" has no zeros at all."""
        zeros = members @ (self.counts == 0).astype(float)
        expressing = zeros < members.sum(axis=1)[:, None] / 2
        expected = ((members @ self.nb_zero) * expressing).sum(axis=0)
        return ((zeros * expressing).sum(axis=0) == 0) & (expected > _MISSING_ZEROS)


def find_unused_annotation(
    judged: Judgement, fits: GeneFits, annotations: FileAnnotations
) -> dict[str, Any] | None:
    """The summary's `unused_annotation`. A quick test picks a few, and the verdict confirms."""
    subject, run = judged.subject, judged.subject.run
    if not run.dataset.annotation_names():
        return None
    cells, used = subject.sample, {grouping.by for grouping in subject.annotations}
    if run.decoder.info.source == "builtin":
        used |= set(map(grouping_name, model_annotations(run)))
    most = max(_SCREENED_ENTRIES // len(cells), _CONFIRMED_GENES)
    fits = fits.take(slice(None, None, -(-len(fits.genes) // most)))
    gathered = subject.sampled.gathered(fits.genes)
    screen = _Screen.of(gathered.counts(fits.genes).T, gathered.exposure(fits.genes).T, fits)

    candidates, tried = list[_Candidate](), 0
    for name, grouping in annotations.named_groupings():
        if grouping.by not in used:
            tried += 1
            p, effect = screen.test(grouping.codes[cells])
            effect *= (p * len(p) < _FALSE_HINTS) & (effect >= _LEAST_EFFECT * fits.pi)
            if effect.any():
                candidates.append(_Candidate(name, grouping, p, effect))
                candidates.sort(key=lambda each: -each.effect.sum())
                del candidates[_CONFIRMED_ANNOTATIONS:]

    best: dict[str, Any] | None = None
    for name, grouping, p, effect in candidates:
        linked = np.flatnonzero((effect > 0) & (p * len(p) * tried < _FALSE_HINTS))
        linked = linked[np.argsort(-effect[linked], kind="stable")][:_CONFIRMED_GENES]
        values = run.dataset.annotation(name)
        if values.dtype.kind in "iuf":
            numbers = values.to_numpy(dtype=float, na_value=np.nan)[cells]
            library = annotations.library[cells]
            linked = linked[[not _copies(numbers, y, library) for y in screen.counts.T[linked]]]
        if not len(linked):
            continue
        left = still_in_excess(judged, fits.genes[linked], annotation=grouping)
        explained = np.setdiff1d(fits.genes[linked], left)
        enough = _LEAST_SHARE_EXPLAINED * min(len(p), _CONFIRMED_GENES)
        if len(explained) >= enough and (best is None or len(explained) > best["genes"]):
            command = f"--by {shlex.quote(name)}"
            best = {"name": name, "genes": len(explained), "tried": tried, "command": command}
    return best


def _copies(numbers: np.ndarray, counts: np.ndarray, library: np.ndarray) -> bool:
    """Whether an annotation is the gene's own count or share, as a score built on it would be."""
    positive = counts > 0
    own = (counts[positive], counts[positive] / library[positive])
    return any(abs(rank_correlation(numbers[positive], each)) > _COPIES_THE_GENE for each in own)


def annotation_finding(found: dict[str, Any] | None, excess: int) -> Iterator[Finding]:
    if found:
        number = "all" if found["genes"] == excess else f"at least {found['genes']:,} of the"
        genes = f"{number} {excess:,} genes" if excess > 1 else "the gene"
        message = (
            f"The file's annotation {found['name']} would explain the zeros of {genes} in excess. "
            f"This hint does not change the verdict. Confirm it with `{found['command']}`."
        )
        yield Finding("unused_annotation", message)
