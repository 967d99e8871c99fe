"""A cell's share of extra zeros, measured against the other cells and not against the NB.

The other cells give the frequencies of zero, low and higher counts in each bin of P(0). A sound
cell has those frequencies, at a scale of its own, and perhaps with noisier means. Noisy means
give more low counts along with the zeros; a damaged cell has extra zeros only.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import nbdtr

from zicheck.maths.cell_tables import BIN_THETA, LARGEST_LOW_COUNT, LEAST_MEANS, ZERO
from zicheck.maths.profiles import GROUP, best_logliks

LEAST_PI = 0.1  # a smaller loss is within the usual differences between cells
CLEAR_PI = 0.2

_PI = np.array([0, 0.05, LEAST_PI, 0.15, CLEAR_PI, 0.3, 0.4, 0.55, 0.75, 0.95])
_NOISE = np.array([0.4, 0.7, 1.0, 1.5])  # standard deviations of the log mean
_LOG_SCALES = np.r_[-3, -2.3, -1.7, -1.3, -1, -0.75, np.linspace(-0.55, 0.55, 11), 0.8]
_LOG_MEANS = np.log(LEAST_MEANS * np.sqrt(2))  # of the bins' centres
_PRIOR_ENTRIES = 20  # a bin with few entries leans on the NB
_ROUNDS, _EM_STEPS = 4, 30
_HALF_CHI2_95 = 1.92


class CellFits(NamedTuple):
    pi: np.ndarray
    lr: np.ndarray
    clear: np.ndarray  # whether pi's 95% profile interval lies below CLEAR_PI


@dataclass(frozen=True)
class CellModel:
    """The hypotheses are each value of pi, then each level of noise."""

    log_frequencies: np.ndarray  # [hypotheses, scales, classes × bins]
    log_scale_prior: np.ndarray
    noise_prior: np.ndarray  # among sound cells: of no noise, then of each level

    @classmethod
    def of(cls, tables: np.ndarray) -> "CellModel":
        """From tables [cells, classes, bins]. Each round leaves out the cells that seem damaged."""
        sound = np.ones(len(tables), np.float32)
        for _ in range(_ROUNDS):
            log_frequencies = _hypotheses(np.tensordot(sound, tables, 1))
            by_scale = log_frequencies[0] @ tables.reshape(len(tables), -1).T
            log_scale_prior = np.log(_posterior(by_scale, sound) @ sound + 1)
            shares = _posterior(_profile(log_frequencies, log_scale_prior, tables), 1)
            shares = np.delete(shares, np.flatnonzero(_PI >= LEAST_PI), axis=0)
            sound = shares.sum(axis=0)
        quiet, noisy = np.split(shares.sum(axis=1), [-len(_NOISE)])
        cells = np.append(quiet.sum(), noisy) + 1
        return cls(log_frequencies, log_scale_prior, cells / cells.sum())

    def fit(self, tables: np.ndarray) -> CellFits:
        loglik = _profile(self.log_frequencies, self.log_scale_prior, tables)
        damaged, sound = loglik[: len(_PI)], loglik[np.r_[0, len(_PI) : len(loglik)]]
        best, top = damaged.max(axis=0), sound.max(axis=0)
        null = top + np.log(self.noise_prior @ np.exp(sound - top))
        lr = 2 * (best - np.maximum(null, damaged[0]))
        clear = best - damaged[_PI >= CLEAR_PI].max(axis=0) > _HALF_CHI2_95
        return CellFits(_peak(damaged), lr.clip(min=0), clear)


def _nb_frequencies(log_means: np.ndarray) -> np.ndarray:
    """[classes, ...]"""
    success = BIN_THETA / (BIN_THETA + np.exp(log_means))
    zero, low = (nbdtr(count, BIN_THETA, success) for count in (0, LARGEST_LOW_COUNT))
    return np.stack([zero, low - zero, 1 - low]).clip(min=1e-12)


def _hypotheses(totals: np.ndarray) -> np.ndarray:
    """`CellModel.log_frequencies`, from the sum of the sound cells' tables."""
    nb = _nb_frequencies(_LOG_MEANS)
    log_ratios = np.log((totals / nb + _PRIOR_ENTRIES) / (totals.sum(axis=0) + _PRIOR_ENTRIES))

    def shifted(log_factors: np.ndarray) -> np.ndarray:
        """[..., scales, classes, bins]: the NB's, times the cells' ratio to it at such a mean."""
        log_means = log_factors[..., None, None] + _LOG_SCALES[:, None] + _LOG_MEANS
        ratios = np.exp([np.interp(log_means, _LOG_MEANS, each) for each in log_ratios])
        frequencies = _nb_frequencies(log_means) * ratios
        return np.moveaxis(frequencies / frequencies.sum(axis=0), 0, -2)

    # Both changes keep the mean, since a cell's predicted means follow its own total.
    damaged = shifted(-np.log1p(-_PI)) * (1 - _PI)[:, None, None, None]
    damaged[:, :, ZERO] += _PI[:, None, None]
    nodes, weights = np.polynomial.hermite_e.hermegauss(11)
    noisy = shifted(np.outer(nodes, _NOISE) - _NOISE**2 / 2)
    both = np.concatenate([damaged, np.tensordot(weights / weights.sum(), noisy, 1)])
    return np.log(both).reshape(len(both), len(_LOG_SCALES), -1).astype(np.float32)


def _profile(log_frequencies: np.ndarray, log_prior: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """[hypotheses, cells]: the log-likelihood at each cell's most probable scale."""
    cells = len(tables)
    best = np.empty((len(log_frequencies), -(-cells // GROUP) * GROUP), np.float32)
    best_logliks(log_frequencies, log_prior.astype(np.float32), tables.reshape(cells, -1), best)
    return best[:, :cells]


def _posterior(loglik: np.ndarray, weights: np.ndarray | int) -> np.ndarray:
    """Each row's probability for each cell, with the prior fitted to the weighted cells by EM."""
    likelihood = np.exp((loglik - loglik.max(axis=0)).clip(min=-60))
    prior = np.ones(len(loglik), np.float32)
    for _ in range(_EM_STEPS):
        prior = prior * (likelihood @ (weights / (prior @ likelihood))) + 1e-3
    return prior[:, None] * likelihood / (prior @ likelihood)


def _peak(loglik: np.ndarray) -> np.ndarray:
    """The pi at the top of the parabola through the best point of the grid and its neighbours."""
    best, cells = loglik.argmax(axis=0), loglik.shape[1]
    around = best.clip(1, len(_PI) - 2) + np.c_[[-1, 0, 1]]
    (x0, x1, x2), (y0, y1, y2) = _PI.take(around), loglik.take(around * cells + np.arange(cells))
    slope = (y1 - y0) / (x1 - x0)
    bend = ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0)
    top = (x0 + x1 - slope / np.minimum(bend, -1e-9)) / 2
    return np.where(bend < 0, top.clip(x0, x2), _PI[best])
