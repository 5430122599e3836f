"""Vectors as tuples and small symmetric systems, for kernels, which cannot allocate."""

import math

from wakeline.core.columns import Array
from wakeline.jit import inline, kernel
from wakeline.space.frames import Vector

_LEAST_PIVOT = 1e-14  # of the diagonal; below it only rounding is left


@inline
def get(rows: Array, row: int, column: int) -> Vector:
    return rows[row, column], rows[row, column + 1], rows[row, column + 2]


@inline
def put(rows: Array, row: int, column: int, vector: Vector) -> None:
    rows[row, column], rows[row, column + 1], rows[row, column + 2] = vector


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def plus(a: Vector, times: float, b: Vector) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inline
def scaled(times: float, a: Vector) -> Vector:
    return times * a[0], times * a[1], times * a[2]


@inline
def turned(a: Vector, cos: float, sin: float) -> Vector:
    return cos * a[0] - sin * a[1], sin * a[0] + cos * a[1], a[2]


@kernel
def factor(matrix: Array) -> bool:
    """Replace a symmetric matrix by its lower Cholesky factor. False unless it is positive."""
    for column in range(len(matrix)):
        for row in range(column, len(matrix)):
            value = matrix[row, column]
            for inner in range(column):
                value -= matrix[row, inner] * matrix[column, inner]
            if row > column:
                matrix[row, column], matrix[column, row] = value / matrix[column, column], 0.0
            elif value > _LEAST_PIVOT * abs(matrix[row, row]):
                matrix[row, row] = math.sqrt(value)
            else:
                return False
    return True


@kernel
def whiten(lower: Array, vector: Array) -> float:
    """Divide a vector by a Cholesky factor, in place. Returns its squared length then."""
    total = 0.0
    for row in range(len(lower)):
        value = vector[row]
        for inner in range(row):
            value -= lower[row, inner] * vector[inner]
        vector[row] = value / lower[row, row]
        total += vector[row] * vector[row]
    return total


@kernel
def solve(lower: Array, vector: Array) -> float:
    """Divide a vector by the matrix that has this factor, in place. Returns what `whiten` does."""
    total = whiten(lower, vector)
    for row in range(len(lower) - 1, -1, -1):
        value = vector[row]
        for inner in range(row + 1, len(lower)):
            value -= lower[inner, row] * vector[inner]
        vector[row] = value / lower[row, row]
    return total
