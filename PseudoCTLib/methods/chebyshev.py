"""Polynomials of any number of variables on [-1, 1], as Chebyshev series: monomials cannot carry degree 30."""

import numpy as np
from numpy.polynomial.chebyshev import chebvander

_BLOCK_VALUES = 2**20


def fit(values: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Step 7: weighted least squares of total degree `degree` at the centres of equal bins.

    Gives coefficients `[order in x1, order in x2, ...]`. On a grid the normal equations separate by axis,
    so no design matrix is built. They are set up in polynomials that are orthonormal on the bin centres,
    where their condition is no worse than the ratio of the weights.
    """
    axes, bins = values.ndim, len(values)
    basis, triangle = np.linalg.qr(chebvander((2 * np.arange(bins) + 1) / bins - 1, min(degree, bins - 1)))
    orders = basis.shape[1]
    terms = np.nonzero(np.indices([orders] * axes).sum(axis=0) <= degree)
    pairs = (basis[:, :, None] * basis[:, None, :]).reshape(bins, -1)
    gram = _along_each_axis(weights, pairs)[tuple(order[:, None] * orders + order for order in terms)]
    solution = np.zeros([orders] * axes)
    solution[terms] = np.linalg.solve(gram, _along_each_axis(weights * values, basis)[terms])
    return _along_each_axis(solution, np.linalg.inv(triangle).T)


def _along_each_axis(tensor: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    for _ in range(tensor.ndim):
        tensor = np.tensordot(tensor, matrix, axes=(0, 0))
    return tensor


def evaluate(coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The series at the points `x[variable, point]`, as matrix products on blocks that fit the cache."""
    variables, count = x.shape
    orders = len(coefficients)
    # Single precision is twice as fast, and is used unless its rounding could reach 0.1 HU.
    dtype = np.float32 if np.abs(coefficients).sum() * orders * np.finfo(np.float32).eps < 0.1 else np.float64
    matrix = coefficients.reshape(-1, orders).astype(dtype)
    block = max(256, min(count, _BLOCK_VALUES // max(len(matrix), orders * variables)))
    result = np.empty(count, np.float32)
    basis = np.ones((max(orders, 2), variables, block), dtype)
    for start in range(0, count, block):
        size = min(block, count - start)
        basis[1, :, :size] = x[:, start : start + size]
        twice = 2 * basis[1]
        for order in range(2, orders):
            np.multiply(twice, basis[order - 1], out=basis[order])
            basis[order] -= basis[order - 2]
        partial = matrix @ basis[:orders, -1]
        for variable in reversed(range(variables - 1)):
            partial = np.einsum("aob,ob->ab", partial.reshape(-1, orders, block), basis[:orders, variable])
        result[start : start + size] = partial[0, :size]
    return result
