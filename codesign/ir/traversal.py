"""The order in which graphs of nodes, expressions, kernels and machine operations are walked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def post_order(roots: Iterable[T], needs: Callable[[T], Sequence[T]]) -> list[T]:
    """All that the roots need, once each and depth first, every item after its own needs. It does not recurse."""
    order: list[T] = []
    seen: set[T] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, ready = stack.pop()
        if ready:
            order.append(item)
        elif item not in seen:
            seen.add(item)
            stack.append((item, True))
            stack += [(x, False) for x in reversed(needs(item))]
    return order
