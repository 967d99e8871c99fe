"""The verdict's slow twin: docs/method.md, one gene at a time, with SciPy on every cell.

It takes what other genes say of the cells as given: labels in place of the corrections, and
independent means in place of the built-in model's.
"""

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy import optimize, special, stats

NODES, WEIGHTS = hermegauss(15)


def loglik(counts, means, log_scale, log_theta, noise, pi, power):
    """An NB whose mean has log-normal noise, and whose theta grows as a power of the mean."""
    shifts, weights = (noise * NODES[:, None], WEIGHTS[:, None]) if noise else (np.zeros((1, 1)), 1)
    mu, theta = means * np.exp(log_scale + shifts), np.exp(log_theta) * means**power
    terms = special.gammaln(counts + theta) - special.gammaln(theta) - special.gammaln(counts + 1)
    terms = terms - theta * np.log1p(mu / theta) + counts * np.log(mu / (mu + theta))
    chance = (np.exp(terms) * weights).sum(axis=0) / np.sum(weights)
    return np.log(pi * (counts == 0) + (1 - pi) * chance + 1e-300).sum()


def fit(counts, means, pi=None, heavy=False, power=0.0):
    """The best log-likelihood, with its log scale, log theta, noise and pi."""
    bounds = [
        (-3, 3),
        (-5, 9),
        (0.01, 2) if heavy else (0, 0),
        (0, 0.9) if pi is None else (pi, pi),
    ]
    start = [np.log(counts.sum() / means.sum()), 1, 0.3 * heavy, 0.05 if pi is None else pi]
    best = optimize.minimize(lambda at: -loglik(counts, means, *at, power), start, bounds=bounds)
    return -best.fun, *best.x


def upper_end(counts, means, level, **family):
    best, *_, pi = fit(counts, means, **family)

    def beyond(end):
        return 2 * (best - fit(counts, means, end, **family)[0]) - stats.norm.ppf(level) ** 2

    return optimize.brentq(beyond, pi, 0.9, xtol=1e-3) if beyond(0.9) > 0 else 0.9


def without_outliers(counts, means):
    level = 0.1 / len(counts)
    for _ in range(3):
        _, log_scale, log_theta, *_ = fit(counts, means, pi=0)
        theta, mu = np.exp(log_theta), means * np.exp(log_scale)
        kept = stats.nbinom.sf(counts - 1, theta, theta / (theta + mu)) >= level
        if kept.all():
            break
        counts, means = counts[kept], means[kept]
    return counts, means


def zero_test(counts, means, power=0.0):
    counts, means = without_outliers(counts, means)
    best, *_, pi = fit(counts, means, power=power)
    lr = max(2 * (best - fit(counts, means, pi=0, power=power)[0]), 0)
    return {"lr": lr, "pi": pi, "loglik": best, "counts": counts, "means": means}


def p_value(lr):
    return np.where(lr > 0, stats.chi2.sf(lr, 1) / 2, 1)


def highest_pi(test):
    cells = test["counts"], test["means"]
    return max(upper_end(*cells, 0.975), upper_end(*cells, 0.95, heavy=True))


def verdicts(counts, means, labels, independent_means):
    """A table with a row for each tested gene. Arrays are [cells, genes]."""
    cells = len(counts)

    def informative(y, mu):
        mu = mu * y.sum() / mu.sum()
        return (y >= 3).sum() >= 3 and (y > 0).sum() >= 5 and mu[mu >= 0.1].sum() >= y.sum() / 2

    genes = [g for g in range(counts.shape[1]) if informative(counts[:, g], means[:, g])]
    tests = {gene: zero_test(counts[:, gene], means[:, gene]) for gene in genes}

    def table():
        rows = pd.DataFrame(tests).T[["lr", "pi"]].astype(float)
        size = np.minimum(cells, counts[:, genes].sum(axis=0) / 0.1)
        rows["significant"] = stats.false_discovery_control(p_value(rows.lr)) < 0.01
        large = (rows.pi >= 0.02) & (rows.pi * size >= 3) & (rows.lr >= 0.001 * size)
        return rows.assign(excess=rows.significant & large)

    for gene in table().query("significant").index:
        y, mu = counts[:, gene], means[:, gene]
        for codes in labels:
            mu = mu * ((np.bincount(codes, y) + 0.05) / np.bincount(codes, mu))[codes]
            tests[gene] = min(tests[gene], zero_test(y, mu), key=lambda test: test["lr"])

    for gene in table().query("excess").index:
        y, mu = counts[:, gene], means[:, gene]
        varying = zero_test(y, mu, power=0.5)
        better = p_value(2 * (varying["loglik"] - zero_test(y, mu)["loglik"])) <= 0.01
        if better and varying["lr"] < tests[gene]["lr"]:
            tests[gene] |= {"lr": varying["lr"], "pi": varying["pi"]}

    highest = {gene: highest_pi(tests[gene]) for gene in genes}
    for gene, row in table().iterrows():
        y = counts[:, gene]
        other = zero_test(y, independent_means[:, gene])
        weak = row.lr <= max(50, 0.02 * cells) or y.sum() > 0.01 * counts.sum()
        if row.excess and weak and p_value(other["lr"]) > 0.01:
            tests[gene] = other
        elif row.excess or p_value(other["lr"]) >= 0.01 / len(genes) or other["pi"] < 0.1:
            continue
        highest[gene] = max(highest[gene], highest_pi(other))

    rows = table().assign(pi_high=pd.Series(highest))
    words = np.select([rows.excess, rows.pi_high < 0.1], ["excess", "no_excess"], "cannot_tell")
    return rows.assign(verdict=words)
