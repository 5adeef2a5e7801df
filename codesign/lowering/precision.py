"""The tensors that one narrow scale would ruin, and what they get instead."""

from __future__ import annotations

from collections import defaultdict

from codesign.ir import ops
from codesign.ir.graph import Graph, Node
from codesign.ir.types import BITS, Storage
from codesign.lowering.formats import Types, base, is_product, weight_depth
from codesign.lowering.fusion import Fused
from codesign.lowering.layout import Layout
from codesign.passes.ranges import is_quantised


def wide_tensors(graph: Graph, fused: dict[Node, Fused], layout: Layout, types: Types) -> dict[Node, Storage]:
    """Statistics and other small tensors that are only broadcast, in fp32; what a softmax or a normalisation reads, in
    fp16. The array's operands and the network's own inputs and outputs are never among them.
    """
    places, outputs = layout.places, {place.store for place in layout.outputs.values()}
    readers: dict[Node, list[tuple[Node, Fused | None]]] = defaultdict(list)
    for kernel in fused.values():
        for x in kernel.reads:
            readers[places[x].store].append((x, kernel))
    for node in graph.nodes:
        if node in places and node not in fused and not isinstance(node.op, ops.View):
            for x in node.inputs:
                readers[places[x].store].append((x, None))
    wide: dict[Node, Storage] = {}

    def only_broadcasts(x: Node, kernel: Fused | None) -> bool:
        if kernel is None or _is_roots(x, kernel):
            return False
        points = kernel.root.inputs[0].size if kernel.root and x in kernel.term_leaves else kernel.sink.size
        return base(x).size < points or wide.get(kernel.sink) == "fp32"

    for sink, kernel in reversed(fused.items()):
        uses, product = readers[sink], kernel.root is not None and is_product(kernel.root)
        if places[sink].store is not sink or sink in outputs or not uses:
            continue
        if not product and all(only_broadcasts(x, k) for x, k in uses):
            wide[sink] = "fp32"
        elif BITS[types.activation] < 16 and not any(k and _is_roots(x, k) for x, k in uses):
            folds = [(k.term, k.result) for _, k in uses if k and k.term]
            softmax = product and any(e.op == "exp" for term, _ in folds for e in term.walk())
            if softmax or any(e.op == "rsqrt" for _, result in folds for e in result.walk()):
                wide[sink] = "fp16"
    return wide


def _is_roots(x: Node, kernel: Fused) -> bool:
    return kernel.root is not None and not kernel.term and x in kernel.root.inputs


def scaled_by_channel(graph: Graph, fused: dict[Node, Fused], layout: Layout, types: Types) -> set[Node]:
    """The integer inputs of dense layers, whose few large channels would leave the others only a few steps.

    Each channel has a scale, which those layers take into their weights. A quantised model has chosen its own scales.
    """
    if not types.array.startswith("int") or is_quantised(graph):
        return set()
    outputs = {port.node for port in graph.outputs.values()}

    def dense_layers(node: Node) -> int | None:
        """How many read it; None if anything reads it that cannot tell its channels apart."""
        counts: list[int | None] = [None] if node in outputs else []
        for user in graph.users[node]:
            if isinstance(user.op, ops.MatMul) and weight_depth(user) and not types.is_wide(user):
                counts.append(1)
            elif isinstance(user.op, ops.View) and _keeps_last_axis(user) and layout.places[user].store is not user:
                counts.append(dense_layers(user))
            else:
                counts.append(0 if isinstance(user.op, ops.Map) else None)
        return None if None in counts else sum(filter(None, counts))

    own = (sink for sink in fused if layout.places[sink].store is sink and sink.kind == "float" and not sink.storage)
    return {sink for sink in own if sink.shape[-1:] > (1,) and dense_layers(sink)}


def _keeps_last_axis(view: Node) -> bool:
    last = len(view.shape) - 1
    moves = isinstance(view.op, ops.Transpose) and view.op.order[last] != last
    return view.shape[-1:] == view.inputs[0].shape[-1:] and not moves
