"""The buffer, element type and scale of every stored tensor.

Activations are stored in the array's type, and weights in theirs. Two kinds of tensor stay wider, because a narrow
type would ruin them: statistics and other small tensors that are only broadcast, in fp32; and the scores that a
softmax reads, in fp16. Narrow types are symmetric: a value is its stored number times a scale.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from codesign.ir import ops
from codesign.ir.constant import Data, Derived, Missing
from codesign.ir.graph import Graph, Node
from codesign.ir.kernel import BITS, Buffer, Storage
from codesign.lowering.fusion import Fused
from codesign.lowering.layout import Layout
from codesign.lowering.strides import Strided, dense

LARGEST = {"int8": 127.0, "int4": 7.0, "fp8": 448.0}  # the types that have a scale, and the number at its end
UNCALIBRATED = (
    "this program stores activations as {type}, and has no scales for them. "
    "Pass calibration=[sample inputs] to compile, or use a design whose matrix.dtype is fp32, fp16 or bf16."
)


class Stored(NamedTuple):
    buffer: Buffer
    view: Strided
    scale: Data | None = None  # one number, or one for each channel of a weight


class Types(NamedTuple):
    activation: Storage
    weight: Storage


def scale_for(largest: np.ndarray, type: str) -> np.ndarray:
    return np.where(largest > 0, largest / LARGEST[type], 1.0).astype(np.float32)


def _largest(values: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return np.abs(values).max(axis=axes, keepdims=True, where=np.isfinite(values), initial=0)


def base(node: Node) -> Node:
    while isinstance(node.op, ops.View):
        node = node.inputs[0]
    return node


class Memory:
    """Hands out the stored form of each node that a kernel reads or writes."""

    def __init__(self, graph: Graph, fused: dict[Node, Fused], layout: Layout, types: Types) -> None:
        self.layout, self.types = layout, types
        self.ranges: dict[str, Node] = {}  # what calibration has to measure
        self._outputs = {place.store: name for name, place in layout.outputs.items()}
        self._wide = self._wide_tensors(graph, fused)
        self._buffers: dict[Node, tuple[Buffer, Data | None]] = {}
        self._constants: dict[tuple[object, ...], Stored] = {}
        self._numbers = count()

    def _wide_tensors(self, graph: Graph, fused: dict[Node, Fused]) -> dict[Node, Storage]:
        places = self.layout.places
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
            if kernel is None or (kernel.root and not kernel.term and x in kernel.root.inputs):
                return False
            points = kernel.root.inputs[0].size if kernel.root and x in kernel.term_leaves else kernel.sink.size
            return base(x).size < points or wide.get(kernel.sink) == "fp32"

        for sink, kernel in reversed(fused.items()):
            uses = readers[sink]
            if places[sink].store is not sink or sink in self._outputs or not uses:
                continue
            if kernel.root and isinstance(kernel.root.op, ops.Conv | ops.MatMul):
                softmax = any(k and k.term and any(e.op == "exp" for e in k.term.walk()) for _, k in uses)
                multiplied = any(k and k.root and not k.term and x in k.root.inputs for x, k in uses)
                if softmax and not multiplied and BITS[self.types.activation] < 16:
                    wide[sink] = "fp16"
            elif all(only_broadcasts(x, k) for x, k in uses):
                wide[sink] = "fp32"
        return wide

    def is_constant(self, node: Node) -> bool:
        return isinstance(self.layout.places[node].store.op, ops.Constant)

    def tensor(self, store: Node, view: Strided) -> Stored:
        """An activation."""
        if store not in self._buffers:
            type = self._wide.get(store, self.types.activation) if store.kind == "float" else _whole_type(store)
            name = f"t{len(self._buffers)}"
            scale: Data | None = None
            if store.kind == "float" and type in LARGEST:
                largest = Missing(f"range of {name}", UNCALIBRATED.format(type=type))
                self.ranges[largest.name] = store
                scale = Derived(partial(scale_for, type=type), (largest,))
            if isinstance(store.op, ops.Input):
                buffer = Buffer(name, store.size, type, "input")
            else:
                buffer = Buffer(name, store.size, type, "output" if store in self._outputs else "temporary")
            self._buffers[store] = buffer, scale
        buffer, scale = self._buffers[store]
        return Stored(buffer, view, scale)

    def read(self, node: Node, type: Storage = "fp32") -> Stored:
        """Any node. A constant float is stored as `type`."""
        return self.constant(node, type) if self.is_constant(node) else self.tensor(*self.layout.places[node])

    def constant(
        self, node: Node, type: Storage, order: tuple[int, ...] | None = None, channel: int | None = None
    ) -> Stored:
        """A constant packed ahead of time: just the elements in view, in `order`, with a scale for each `channel`."""
        store, view = self.layout.places[node]
        assert isinstance(store.op, ops.Constant)
        type = type if node.kind == "float" else _whole_type(node)
        order = order or tuple(range(len(view.shape)))
        key = (store, view, type, order, channel)
        if key not in self._constants:
            shape = tuple(n if stride else 1 for n, stride in zip(view.shape, view.strides, strict=True))
            values: Data = Derived(partial(seen, view=view._replace(shape=shape)), (store.op.data,))
            scale = None
            if node.kind == "float" and type in LARGEST:
                others = tuple(a for a in range(len(shape)) if a != channel)
                scale = Derived(lambda x: scale_for(_largest(x, others), type), (values,))
                values = Derived(np.divide, (values, scale))
            packed = dense(shape, order)
            buffer = self.new_constant(Derived(lambda x: x.transpose(order), (values,)), int(np.prod(shape)), type)
            strides = tuple(s if n > 1 else 0 for n, s in zip(shape, packed.strides, strict=True))
            self._constants[key] = Stored(buffer, Strided(view.shape, strides), scale)
        return self._constants[key]

    def new_constant(self, data: Data, size: int, type: Storage = "fp32") -> Buffer:
        return Buffer(f"c{next(self._numbers)}", size, type, "constant", data)


def _whole_type(node: Node) -> Storage:
    return "int8" if node.kind == "bool" else "int32"


def seen(array: np.ndarray, view: Strided) -> np.ndarray:
    flat = np.ascontiguousarray(array).reshape(-1)[view.offset :]
    return np.lib.stride_tricks.as_strided(flat, view.shape, [s * flat.itemsize for s in view.strides], writeable=False)
