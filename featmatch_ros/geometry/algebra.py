"""Small dense matrices in compiled loops, which wake no BLAS threads. All are C-contiguous float64.

An unsigned index needs no test for a negative one, which lets its loop become vector code.
"""

import math

import numpy as np

from featmatch_ros.compiled import compiled

FEW = 8  # rows


@compiled
def zeros(rows: int, columns: int) -> np.ndarray:
    """A matrix of zeros."""
    return np.zeros((rows, columns))


@compiled
def identity(size: int) -> np.ndarray:
    """The identity matrix."""
    matrix = zeros(size, size)
    add_diagonal(matrix, 0, 0, size, 1.0)
    return matrix


@compiled
def add_diagonal(matrix: np.ndarray, row: int, column: int, size: int, value: float) -> None:
    """Add a multiple of the identity to the block at a row and a column."""
    for i in range(size):
        matrix[row + i, column + i] += value


@compiled
def add_block(matrix: np.ndarray, row: int, column: int, block: np.ndarray, factor: float) -> None:
    """Add a multiple of a block at a row and a column."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            matrix[row + i, np.uint64(column + j)] += factor * block[i, j]


@compiled
def add_outer(matrix: np.ndarray, row: int, column: int, a: np.ndarray, b: np.ndarray, factor: float) -> None:
    """Add a multiple of a b^T at a row and a column."""
    for i in range(len(a)):
        for j in range(len(b)):
            matrix[row + i, np.uint64(column + j)] += factor * a[i] * b[j]


@compiled
def add_column(matrix: np.ndarray, row: int, column: int, vector: np.ndarray, factor: float) -> None:
    """Add a multiple of a vector to a column, from a row on."""
    for i in range(len(vector)):
        matrix[row + i, column] += factor * vector[i]


@compiled
def add_to(target: np.ndarray, vector: np.ndarray, factor: float) -> None:
    """Add a multiple of a vector to the start of another."""
    for i in range(len(vector)):
        target[i] += factor * vector[i]


@compiled
def scaled(vector: np.ndarray, factor: float) -> np.ndarray:
    """A multiple of a vector."""
    result = np.empty(len(vector))
    for i in range(len(vector)):
        result[i] = factor * vector[i]
    return result


@compiled
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """Copy a block over the top left corner of a matrix."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@compiled
def block_of(matrix: np.ndarray, row: int, column: int, rows: int, columns: int) -> np.ndarray:
    """A copy of the block at a row and a column."""
    block = np.empty((rows, columns))
    for i in range(rows):
        for j in range(columns):
            block[i, j] = matrix[row + i, np.uint64(column + j)]
    return block


@compiled
def transposed(matrix: np.ndarray) -> np.ndarray:
    """A copy of the transpose."""
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@compiled
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """The product of two vectors."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def apply(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """A v."""
    result = np.empty(len(matrix))
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        result[i] = total
    return result


@compiled
def add_product(target: np.ndarray, a: np.ndarray, b: np.ndarray, is_lower: bool) -> None:
    """Add A B at the top left corner. The zeros of A cost little, and Jacobians are mostly zeros.

    If it `is_lower`, most of what lies above the diagonal is left out.
    """
    ks = np.empty(a.shape[1] + 1, np.uint64)
    for i in range(a.shape[0]):
        count = 0
        for k in range(a.shape[1]):
            ks[np.uint64(count)] = k
            count += a[i, k] != 0.0
        width, last = min(i // 8 * 8 + 8, b.shape[1]) if is_lower else b.shape[1], count - 1
        for m in range(
            0, count, 4
        ):  # four rows of B at a time, of which those past the last count for nothing
            k0, k1, k2, k3 = ks[m], ks[min(m + 1, last)], ks[min(m + 2, last)], ks[min(m + 3, last)]
            a0, a1 = a[i, k0], a[i, k1] * (m + 1 < count)
            a2, a3 = a[i, k2] * (m + 2 < count), a[i, k3] * (m + 3 < count)
            for j in range(width):
                target[i, j] += a0 * b[k0, j] + a1 * b[k1, j] + a2 * b[k2, j] + a3 * b[k3, j]


@compiled
def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A B^T. For a few long rows it is quicker than `times`."""
    product = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            product[i, j] = total
    return product


@compiled
def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A B. B may have more rows than A has columns."""
    product = zeros(a.shape[0], b.shape[1])
    add_product(product, a, b, False)
    return product


@compiled
def sandwich(jacobian: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """J P J^T, for a symmetric P."""
    cross = times(jacobian, covariance)
    return inner(jacobian, cross) if len(jacobian) < FEW else times(jacobian, transposed(cross))


@compiled
def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower L with L L^T = A. Where A is singular, L has a column of zeros."""
    size = len(matrix)
    lower = zeros(size, size)
    for j in range(size):
        inverse = 0.0
        for i in range(j, size):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if i == j and rest > 1e-13 * matrix[j, j]:
                inverse = 1.0 / math.sqrt(rest)
            lower[i, j] = rest * inverse
    return lower


@compiled
def whitened(lower: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """L^-1 B, with a row of zeros where L is singular."""
    result = matrix.copy()
    for i in range(len(lower)):
        for k in range(i):
            factor = lower[i, k]
            for j in range(result.shape[1]):
                result[i, j] -= factor * result[k, j]
        inverse = 1.0 / lower[i, i] if lower[i, i] > 0.0 else 0.0
        for j in range(result.shape[1]):
            result[i, j] *= inverse
    return result


@compiled
def forward(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """L^-1 b, with a zero where L is singular."""
    result = np.zeros(len(vector))
    for i in range(len(vector)):
        if lower[i, i] > 0.0:
            rest = vector[i]
            for k in range(i):
                rest -= lower[i, k] * result[k]
            result[i] = rest / lower[i, i]
    return result


@compiled
def solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """A^-1 b, for a symmetric and positive A."""
    lower = cholesky(matrix)
    result = forward(lower, vector)
    for i in range(len(result) - 1, -1, -1):
        if lower[i, i] > 0.0:
            result[i] /= lower[i, i]
            for k in range(i):
                result[k] -= lower[i, k] * result[i]
    return result


@compiled
def inverted(matrix: np.ndarray) -> np.ndarray:
    """A^-1, for a symmetric and positive A."""
    root = whitened(cholesky(matrix), identity(len(matrix)))
    return times(transposed(root), root)


@compiled
def add_gram(normal: np.ndarray, columns: np.ndarray, places: np.ndarray, weights: np.ndarray) -> None:
    """Add J^T W J. `columns` [C, K] holds J^T, and `places` [C] says where each belongs in `normal`."""
    last = len(places) - 1
    sums = np.empty((last + 1, last + 1))
    for i in range(0, last + 1, 2):  # two by two, so that each column is read half as often
        for j in range(0, i + 1, 2):
            below, beside = min(i + 1, last), min(j + 1, last)
            a = b = c = d = 0.0
            for k in range(len(weights)):
                upper, lower = weights[k] * columns[i, k], weights[k] * columns[below, k]
                a, b = a + upper * columns[j, k], b + upper * columns[beside, k]
                c, d = c + lower * columns[j, k], d + lower * columns[beside, k]
            sums[i, j], sums[i, beside], sums[below, j], sums[below, beside] = a, b, c, d
    for i in range(last + 1):
        for j in range(i):
            normal[places[i], places[j]] += sums[i, j]
            normal[places[j], places[i]] += sums[i, j]
        normal[places[i], places[i]] += sums[i, i]


@compiled
def quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The value, from 1e-6 to 1e6, that has this share of the weight below it. Bisection gives it to 1%."""
    total = 0.0
    for weight in weights:
        total += weight
    low, high = 1e-6, 1e6
    for _ in range(11):
        middle = math.sqrt(low * high)
        below = 0.0
        for i in range(len(weights)):
            below += weights[i] * (values[i] < middle)
        if below < share * total:
            low = middle
        else:
            high = middle
    return math.sqrt(low * high)
