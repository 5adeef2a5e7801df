"""What the graph passes share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from codesign.ir import builder as b
from codesign.ir import ops
from codesign.ir.expr import Expr
from codesign.ir.graph import Graph, Node

Sole = Callable[[Node], bool]


def rewrite(graph: Graph, rule: Callable[[Node, Sole], Node]) -> Graph:
    """Replace each node, already on its new inputs, by `rule(node, sole)`. `sole(x)` says that one node reads x."""
    outputs = {port.node for port in graph.outputs.values()}
    shared: set[Node] = set()

    def step(node: Node, inputs: tuple[Node, ...]) -> Node:
        with b.source(*node.sources):
            new = rule(on(node, inputs), lambda x: x not in shared)
        if node in outputs or len(graph.users[node]) > 1:
            shared.add(new)
        return new

    shared.update(x for x in graph.nodes if isinstance(x.op, ops.Input))
    return graph.rewrite(step)


def on(node: Node, inputs: tuple[Node, ...]) -> Node:
    return node if inputs == node.inputs else replace(node, inputs=inputs)


def remap(expr: Expr, inputs: Sequence[Node], kind: ops.Kind) -> Node:
    """A map of `expr` over `inputs`, simplified as the builder does."""
    return b.map(lambda *args: expr.substitute(lambda leaf: args[leaf.index]), *inputs, kind=kind)


def constant_nodes(graph: Graph) -> set[Node]:
    """The nodes that depend on no input."""
    found: set[Node] = set()
    for node in graph.nodes:
        if not isinstance(node.op, ops.Input | ops.Host) and all(x in found for x in node.inputs):
            found.add(node)
    return found
