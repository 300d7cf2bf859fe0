"""How wrong a result is."""

import numpy as np


def whiteness(whitened):
    whitened = np.asarray(whitened)
    covariance = np.cov(whitened.T, dtype=np.float64)
    return float(np.abs(covariance - np.eye(len(covariance))).max())


def relative_error(result, exact):
    result = np.asarray(result).reshape(len(result), -1)[: len(exact)].reshape(exact.shape)
    return float(np.abs(result - exact).max() / np.abs(exact).max())


def variance_error(projected, exact):
    return float(np.abs(np.var(projected, axis=0, ddof=1, dtype=np.float64) / exact - 1).max())
