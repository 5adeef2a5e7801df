"""Two graph passes. Try one with `codesign evaluate smollm2_135m --pass examples/passes.py:hard_sigmoid`."""

import numpy as np

from codesign import graph as g


def hard_sigmoid(graph: g.Graph) -> g.Graph:
    """Replace every sigmoid with a clamped line, which needs no special function."""

    def rule(expr: g.Expr) -> g.Expr:
        if expr.op != "sigmoid":
            return expr
        return g.call("min", g.call("max", expr.args[0] / 6 + 0.5, 0), 1)

    return g.rewrite_maps(graph, rule)


def low_rank(graph: g.Graph, rank: int = 16) -> g.Graph:
    """Replace each product with a large matrix of weights by two products with thin ones."""

    def rule(node: g.Node) -> g.Node:
        if not isinstance(node.op, g.MatMul) or (weights := g.value(node.inputs[1])) is None:
            return node
        depth, width = weights.shape[-2:]
        if rank * (depth + width) >= depth * width:
            return node
        u, s, v = np.linalg.svd(weights, full_matrices=False)
        thin = g.matmul(node.inputs[0], g.constant(u[..., :rank] * s[..., None, :rank]))
        return g.matmul(thin, g.constant(v[..., :rank, :]))

    return g.rewrite(graph, rule)
