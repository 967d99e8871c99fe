"""Spearman's correlation, without the slow import of scipy.stats."""

import numpy as np
import pandas as pd


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Over the pairs without a NaN; 0 where either side is constant."""
    matrix = pd.DataFrame({0: first, 1: second}).corr("spearman")
    return float(np.nan_to_num(matrix.to_numpy()[0, 1]))
