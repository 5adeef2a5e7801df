"""Dominance among points whose every column is to be minimised."""

import numpy as np


def non_dominated(costs: np.ndarray) -> np.ndarray:
    """The rows that no other row dominates, in order of the first column. Equal rows all stay."""
    if len(costs) == 0:
        return np.empty(0, np.intp)
    remaining = np.lexsort(costs.T[::-1])
    front = []
    while len(remaining):
        # In lexical order, nothing that comes later can dominate the first row.
        first, remaining = remaining[0], remaining[1:]
        front.append(first)
        rest = costs[remaining]
        remaining = remaining[(rest < costs[first]).any(axis=1) | (rest == costs[first]).all(axis=1)]
    return np.array(front, np.intp)


def margins(costs: np.ndarray, front: np.ndarray) -> np.ndarray:
    """How much each row of `costs` must fall, in every column at once, to escape all rows of `front`.

    It is zero on the front, and negative for a row that lies ahead of it.
    """
    margin = np.full(len(costs), -np.inf)
    for point in front:
        np.maximum(margin, (costs - point).min(axis=1), out=margin)
    return margin
