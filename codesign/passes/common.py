"""Common subexpressions."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from codesign.ir import builder as b
from codesign.ir.graph import Graph, Node
from codesign.passes.rewriting import on


def share_common(graph: Graph) -> Graph:
    """Compute once what several nodes compute. The survivor stands for all their sources."""
    first: dict[Hashable, Node] = {}
    leader: dict[Node, Node] = {}
    sources: dict[Node, dict[str, None]] = {}
    for node in graph.nodes:
        # Weights are never compared by value: placeholders are often all alike, and the real ones will not be.
        array = b.literal(node) if node.kind != "float" or node.size == 1 else None
        what = node.op if array is None else array.tobytes()
        leader[node] = first.setdefault((what, node.shape, node.kind, *(leader[x] for x in node.inputs)), node)
        sources.setdefault(leader[node], {}).update(dict.fromkeys(node.sources))
    made: dict[Node, Node] = {}

    def rule(node: Node, inputs: tuple[Node, ...]) -> Node:
        if leader[node] is node:
            merged = tuple(sources[node])
            made[node] = on(node, inputs) if merged == node.sources else replace(node, inputs=inputs, sources=merged)
        return made[leader[node]]

    return graph.rewrite(rule)
