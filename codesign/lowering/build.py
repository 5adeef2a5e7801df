"""Turn fused nodes into kernels: axes, accesses, and expressions with their requantisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from codesign.ir import ops
from codesign.ir.constant import Data, Derived, Literal, Supplied
from codesign.ir.evaluate import DTYPES
from codesign.ir.expr import REDUCED, Expr, number, operand
from codesign.ir.graph import Node
from codesign.ir.kernel import Access, Dim, Kernel, Role
from codesign.lowering.fusion import Fused
from codesign.lowering.layout import Copy
from codesign.lowering.storage import Memory, Stored, seen
from codesign.lowering.strides import Strided, dense

Factor = Data | None  # a number to multiply by; None for 1


def build_fused(fused: Fused, memory: Memory) -> Kernel:
    kernel = _Builder(memory, fused.sink.shape, fused.sources)
    root = fused.root or fused.sink
    match root.op:
        case ops.Conv():
            kernel.convolve(root)
        case ops.MatMul():
            kernel.multiply(root)
        case ops.Pool():
            kernel.pool(root)
        case ops.Reduce():
            kernel.reduce(fused)
        case ops.Gather():
            kernel.gather(root)
    return kernel.finish(fused.result, fused.leaves, memory.read(fused.sink))


def build_copy(copy: Copy, memory: Memory) -> Kernel:
    kernel = _Builder(memory, copy.source.shape, copy.node.sources, "copy")
    return kernel.finish(operand(0), (copy.source,), memory.tensor(*copy.target))


def build_pad(node: Node, memory: Memory) -> Kernel:
    kernel = _Builder(memory, node.shape, node.sources, "pad")
    kernel.pad(node)
    return kernel.finish(REDUCED, (), memory.read(node))


def build_host(node: Node, memory: Memory) -> Kernel:
    """The host reads whole buffers and writes one, through the DRAM. It undoes and applies their scales itself."""
    assert isinstance(node.op, ops.Host)
    op, target = node.op, memory.read(node)
    sources = [memory.read(x) for x in node.inputs]

    def compute(supplied: Supplied, *buffers: np.ndarray) -> tuple[np.ndarray, bool]:
        arrays = [
            np.array(seen(flat, view) * (scale.value(supplied) if scale else 1)).astype(DTYPES[x.kind])
            for x, (_, view, scale), flat in zip(node.inputs, sources, buffers, strict=True)
        ]
        value = np.asarray(op.function(*arrays))
        return (value / target.scale.value(supplied) if target.scale and not op.ragged else value), op.ragged

    inputs = tuple(Access(source.buffer, 0, ()) for source in sources)
    output = Access(target.buffer, 0, ())
    return Kernel(
        node.sources[0] if node.sources else op.name,
        "host",
        node.sources,
        (),
        0,
        inputs,
        output,
        number(0),
        host=compute,
    )


def _times(*factors: Factor) -> Factor:
    present = tuple(f for f in factors if f is not None)
    if len(present) < 2:
        return present[0] if present else None
    return Derived(lambda *values: reduce(np.multiply, map(np.squeeze, values)), present)


def _plain(view: Strided, axes: Sequence[int]) -> list[Dim]:
    return [Dim(s, n, a) for n, s, a in zip(view.shape, view.strides, axes, strict=False) if n > 1 and s]


def _windows(view: Strided, window: ops.Window, first_axis: int, first_tap: int) -> list[Dim]:
    """A broadcast image has stride 0 here, and keeps its window for the sake of the padding."""
    return [
        Dim(view.strides[2 + i], view.shape[2 + i], first_axis + i, "window", window.strides[i], first_tap + i,
            window.dilations[i], window.before[i])
        for i in (0, 1)
    ]  # fmt: skip


def _in_groups(view: Strided, axis: int, groups: int) -> Strided:
    """Split a channel axis in two: the group, and the channel within it."""
    size, stride = view.shape[axis], view.strides[axis]
    sizes = (groups, size // groups) if size > 1 else (1, 1)
    return Strided(
        (*view.shape[:axis], *sizes, *view.shape[axis + 1 :]),
        (*view.strides[:axis], stride * sizes[1], stride, *view.strides[axis + 1 :]),
        view.offset,
    )


class _Builder:
    def __init__(self, memory: Memory, shape: ops.Shape, sources: tuple[str, ...], kind: str = "map") -> None:
        self.memory, self.shape, self.sources, self.kind = memory, shape, sources, kind
        self.extents, self.parallel = shape, len(shape)
        self.on_axes: Callable[[Strided], Strided] = lambda view: view  # from the sink's dimensions to the kernel's
        self.wide_as = memory.types.activation
        self.inputs: list[Access] = []
        self.scalars: list[Data] = []
        self.term: Expr | None = None
        self.reducer: str | None = None
        self.roles: tuple[Role, ...] = ()
        self.macs = 0
        # The root's value is `raw` times `scale`, which varies along dimension `scale_axis` of the sink if that is set.
        self.raw = REDUCED
        self.scale: Factor = None
        self.scale_axis: int | None = None

    def _add(self, stored: Stored, dims: Sequence[Dim]) -> Expr:
        self.inputs.append(Access(stored.buffer, stored.view.offset, tuple(dims)))
        return operand(len(self.inputs) - 1)

    def _product(self, node: Node, left: Stored, right: Stored, roles: Sequence[Role], scale_axis: int | None) -> None:
        self.term, self.reducer, self.roles, self.macs = operand(0) * operand(1), "add", tuple(roles), node.macs
        self.scale, self.scale_axis = _times(left.scale, right.scale), scale_axis if right.scale else None

    def _factors(self, node: Node, order: tuple[int, ...], channel: int) -> tuple[Stored, Stored, bool]:
        """The two operands of a product, and whether the second has a scale for each channel."""
        a, b = node.inputs
        left = self.memory.read(a, self.memory.types.activation)
        if not self.memory.is_constant(b):
            return left, self.memory.read(b), False
        right = self.memory.constant(b, self.memory.types.weight, order, channel)
        return left, right, right.view.strides[channel] != 0

    def convolve(self, node: Node) -> None:
        """The axes are (n, group, k, y, x) and (c, r, s)."""
        assert isinstance(node.op, ops.Conv)
        groups, (n, k, *image), weights = node.op.groups, node.shape, node.inputs[1].shape
        depthwise = groups > 1 and weights[1] == 1 and k == groups
        # Depthwise weights lie channels last, for the vector unit's lanes; the others a filter at a time.
        left, right, by_channel = self._factors(node, (1, 2, 3, 0) if depthwise else (0, 1, 2, 3), 0)
        self.kind = "depthwise" if depthwise else "conv"
        self.extents, self.parallel = (n, groups, k // groups, *image, *weights[1:]), 5
        self.on_axes = partial(_in_groups, axis=1, groups=groups)
        self._add(left, _plain(self.on_axes(left.view), (0, 1, 5)) + _windows(left.view, node.op.window, 3, 6))
        self._add(right, _plain(_in_groups(right.view, 0, groups), (1, 2, 5, 6, 7)))
        group: Role = "channel" if depthwise else "batch"
        roles: list[Role] = ["row", group, "column", "row", "row", "depth", "depth", "depth"]
        self._product(node, left, right, roles, 1 if by_channel else None)

    def multiply(self, node: Node) -> None:
        rank = len(node.shape)
        batch = tuple(range(rank - 2))
        left, right, by_channel = self._factors(node, (*batch, rank - 1, rank - 2), rank - 1)
        self.kind, self.extents = "matmul", (*node.shape, left.view.shape[-1])
        self._add(left, _plain(left.view, (*batch, rank - 2, rank)))
        self._add(right, _plain(right.view, (*batch, rank, rank - 1)))
        in_left, in_right = ({d.axis for d in access.dims} for access in self.inputs)
        roles: list[Role] = ["row" if a not in in_right else "batch" if a in in_left else "column" for a in batch]
        self._product(node, left, right, [*roles, "row", "column", "depth"], rank - 1 if by_channel else None)

    def pool(self, node: Node) -> None:
        assert isinstance(node.op, ops.Pool)
        x = self.memory.read(node.inputs[0])
        self.kind, self.extents, self.scale = "pool", (*node.shape, *node.op.window.size), x.scale
        self.term = self._add(x, _plain(x.view, (0, 1)) + _windows(x.view, node.op.window, 2, 4))
        self.reducer = node.op.reducer

    def reduce(self, fused: Fused) -> None:
        assert fused.root and isinstance(fused.root.op, ops.Reduce) and fused.term
        whole, folded = fused.root.inputs[0].shape, sorted(set(fused.root.op.axes))
        axes = [len(whole) + folded.index(a) if a in folded else a for a in range(len(whole))]
        self.kind, self.reducer = "reduce", fused.root.op.reducer
        self.extents = (*self.shape, *(whole[a] for a in folded))
        if fused.term.op == "operand" and self.reducer in ("add", "max", "min"):  # the scale can wait for the result
            x = self.memory.read(fused.term_leaves[0])
            self.term, self.scale = self._add(x, _plain(x.view, axes)), x.scale
        else:
            self.term = self._rescale(fused.term, fused.term_leaves, None, lambda view: _plain(view, axes))

    def gather(self, node: Node) -> None:
        assert isinstance(node.op, ops.Gather)
        table, indices = self.memory.read(node.inputs[0], self.memory.types.weight), self.memory.read(node.inputs[1])
        axis, view = node.op.axis, table.view
        others = [d for d in _plain(view, range(len(view.shape))) if d.axis != axis]
        self.kind, self.scale = "gather", table.scale
        self.raw = self._add(table, [*others, Dim(view.strides[axis], view.shape[axis], axis, "indexed")])
        self._add(indices, _plain(indices.view, (axis,)))

    def pad(self, node: Node) -> None:
        assert isinstance(node.op, ops.Pad)
        x = self.memory.read(node.inputs[0])
        padded = [a for a, n in enumerate(x.view.shape) if n != node.shape[a]]
        dims = [d for d in _plain(x.view, range(len(node.shape))) if d.axis not in padded]
        dims += [Dim(x.view.strides[a], x.view.shape[a], a, "window", before=node.op.before[a]) for a in padded]
        self.raw, self.scale = self._add(x, dims), x.scale

    def _on_sink(self, view: Strided) -> list[Dim]:
        return _plain(self.on_axes(view), range(self.parallel))

    def _scalar(self, value: Data) -> Expr:
        """Scales are data, so that calibration changes no instruction. A kernel's scalars share one operand."""
        if value not in self.scalars:
            self.scalars.append(value)
        return Expr("operand", index=-1, element=self.scalars.index(value))

    def _root_value(self, factor: Factor) -> Expr:
        scale = _times(self.scale, factor)
        if scale is None or self.scale_axis is None:
            return self.raw * self._scalar(scale) if scale else self.raw
        shape = tuple(n if a == self.scale_axis else 1 for a, n in enumerate(self.shape))
        stored = Stored(self.memory.new_constant(scale, math.prod(shape)), dense(shape))
        return self.raw * self._add(stored, self._on_sink(stored.view))

    def _leaf(self, node: Node, factor: Factor, dims: Callable[[Strided], list[Dim]]) -> Expr:
        # A constant as large as the result is stored as wide as that; biases and gains stay in fp32.
        large = node.size >= math.prod(self.shape) and sum(n > 1 for n in node.shape) > 1
        stored = self.memory.read(node, self.wide_as if large else "fp32")
        data, scale = stored.buffer.data, _times(stored.scale, factor)
        if scale and data and stored.buffer.type == "fp32":
            folded = self.memory.new_constant(Derived(np.multiply, (data, scale)), stored.buffer.size)
            stored, scale = stored._replace(buffer=folded), None
        value = self._add(stored, dims(stored.view))
        return value * self._scalar(scale) if scale else value

    def _rescale(self, top: Expr, leaves: Sequence[Node], out: Factor, dims: Callable[[Strided], list[Dim]]) -> Expr:
        """`top` times `out`, over stored numbers. A positive factor moves through sums and clamps into the scales."""
        inner = [e for e in top.walk() if e.args]
        inside = out if all(e.op in ("add", "sub", "max", "min") for e in inner) else None
        done: dict[Expr, Expr] = {}
        for e in top.walk():
            if e.args:
                done[e] = Expr(e.op, tuple(done[a] for a in e.args))
            elif e.op == "operand":
                done[e] = self._leaf(leaves[e.index], inside, dims)
            elif e is REDUCED:
                done[e] = self._root_value(inside)
            elif inside and e.value:
                done[e] = self._scalar(Derived(np.multiply, (Literal(np.array(e.value, np.float32)), inside)))
            else:
                done[e] = e
        return done[top] * self._scalar(out) if out and not inside else done[top]

    def finish(self, result: Expr, leaves: Sequence[Node], output: Stored) -> Kernel:
        if output.buffer.type in ("fp16", "fp32"):
            self.wide_as = output.buffer.type
        to_steps = Derived(np.reciprocal, (output.scale,)) if output.scale else None
        result, term = self._rescale(result, leaves, to_steps, self._on_sink), self.term
        if self.scalars:
            values = Derived(lambda *values: np.concatenate([np.ravel(v) for v in values]), tuple(self.scalars))
            count, index = len(self.scalars), len(self.inputs)
            self.inputs.append(Access(self.memory.new_constant(values, count), 0, (Dim(1, count, -1, "packed"),)))

            def settle(leaf: Expr) -> Expr:
                return operand(index, leaf.element) if leaf.index == -1 else leaf

            result, term = result.substitute(settle), term and term.substitute(settle)
        return Kernel(
            name=self.sources[0] if self.sources else self.kind,
            kind=self.kind,
            sources=self.sources,
            extents=self.extents,
            parallel=self.parallel,
            inputs=tuple(self.inputs),
            output=Access(output.buffer, output.view.offset, tuple(self._on_sink(output.view))),
            result=result,
            term=term,
            reducer=self.reducer,
            roles=self.roles,
            macs=self.macs,
        )
