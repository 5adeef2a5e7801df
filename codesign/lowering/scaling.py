"""A kernel's expressions over stored numbers: scales and zero points go in, and fold into the constants.

Scales are data, so that calibration changes no instruction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from codesign.ir.constant import Data, Derived, Literal
from codesign.ir.expr import REDUCED, Expr, apply, operand
from codesign.ir.graph import Node
from codesign.ir.kernel import Access, Dim
from codesign.ir.ops import Shape
from codesign.ir.traversal import post_order
from codesign.ir.types import Steps, Storage
from codesign.lowering.constants import Packing, Stored
from codesign.lowering.storage import Memory
from codesign.lowering.strides import Strided, dense

Factor = Data | None  # a number to multiply by; None for 1
Dims = Callable[[Strided], list[Dim]]
_LINEAR = ("add", "sub", "max", "min")  # a positive factor moves through these


class Offset(NamedTuple):
    """A constant to add, in a shape that broadcasts to the kernel's."""

    data: Data
    shape: Shape = ()

    def times(self, factor: Factor, sign: int = 1) -> Offset:
        factors = (factor,) if factor else ()
        return self._replace(data=Derived(lambda x, *by: sign * np.float64(x) * np.prod(by), (self.data, *factors)))


class Root(NamedTuple):
    """Its value is `raw` times `scale`, plus `offset`. The scale varies along one axis of the result, or none."""

    raw: Expr = REDUCED
    scale: Factor = None
    axis: int | None = None
    offset: Offset | None = None


def fixed(value: float) -> Data:
    return Literal(np.array(value, np.float32))


def times(*factors: Factor) -> Factor:
    present = tuple(f for f in factors if f is not None)
    if len(present) < 2:
        return present[0] if present else None
    return Derived(lambda *values: reduce(np.multiply, map(np.squeeze, values)), present)


def less_zero(x: Stored, count: int = 1) -> Offset | None:
    """What the zero points of so many stored numbers take away."""
    return Offset(fixed(-x.zero * count)).times(x.scale) if x.zero else None


class Operands:
    """The inputs of the kernel that makes `sink`."""

    def __init__(self, memory: Memory, sink: Node) -> None:
        self.memory, self.sink = memory, sink
        self.inputs: list[Access] = []
        self._scalars: list[Data] = []

    def add(self, stored: Stored, dims: Sequence[Dim]) -> Expr:
        fill = stored.zero if any(d.kind == "window" for d in dims) else 0
        self.inputs.append(Access(stored.buffer, stored.view.offset, tuple(dims), fill))
        return operand(len(self.inputs) - 1)

    def scalar(self, value: Data) -> Expr:
        """A kernel's scalars share one operand, which `settle` adds."""
        if value not in self._scalars:
            self._scalars.append(value)
        return operand(-1, self._scalars.index(value))

    def constant(self, data: Data, shape: Shape, dims: Dims) -> Expr:
        stored = Stored(self.memory.constants.buffer(data, math.prod(shape)), dense(shape))
        return self.add(stored, dims(stored.view))

    def settle(self) -> Callable[[Expr], Expr]:
        """Returns what gives the scalars in an expression their operand."""
        count, index = len(self._scalars), len(self.inputs)
        if count:
            values = Derived(lambda *values: np.concatenate([np.ravel(v) for v in values]), tuple(self._scalars))
            self.inputs.append(Access(self.memory.constants.buffer(values, count), 0, (Dim(1, count, -1, "packed"),)))
        return lambda e: e.substitute(lambda leaf: operand(index, leaf.element) if leaf.index == -1 else leaf)


class Scaler:
    """Rewrites expressions over the real values of `leaves` and of a root, for a result of `shape`."""

    def __init__(
        self, operands: Operands, shape: Shape, leaves: Sequence[Node], dims: Dims, wide_as: Storage, root: Root
    ) -> None:
        self.operands, self.shape, self.leaves, self.dims, self.root = operands, shape, leaves, dims, root
        self.wide_as = wide_as
        self._done: dict[tuple[Expr, Factor, Offset | None], Expr] = {}
        self._read: dict[int, Expr] = {}

    def stored_in(self, top: Expr, output: Stored, steps: Steps | None) -> Expr:
        """What to store, so that `output` holds the value of `top`."""
        if steps and Steps.of(top) == steps:  # the store rounds
            top = top.args[0]
            if not steps.fills_int8:
                top = apply("min", apply("max", top, steps.low * steps.scale), steps.high * steps.scale)
        factor = Derived(np.reciprocal, (output.scale,)) if output.scale else None
        return self.value(top, factor, Offset(fixed(output.zero)) if output.zero else None)

    def value(self, e: Expr, factor: Factor = None, shift: Offset | None = None) -> Expr:
        """`e` times a positive `factor`, plus `shift`."""
        if (e, factor, shift) not in self._done:
            self._done[e, factor, shift] = self._value(e, factor, shift)
        return self._done[e, factor, shift]

    def _value(self, e: Expr, factor: Factor, shift: Offset | None) -> Expr:
        if (factor or shift) and not _is_linear(e):
            result = self.value(e) * self.operands.scalar(factor) if factor else self.value(e)
            return result + self._sum([shift]) if shift else result
        if e.args and e.op not in ("add", "sub", "snap"):
            return Expr(e.op, tuple(self.value(a, factor, shift) for a in e.args))
        terms = list(_terms(e, 1))
        offsets = [own.times(factor, sign) for sign, term in terms if (own := self._offset(term))]
        offsets += [shift] if shift else []
        if offsets:
            return self._gathered(terms, factor, offsets)
        if e.op in ("add", "sub"):
            return Expr(e.op, tuple(self.value(a, factor) for a in e.args))
        return self._term(e, factor)

    def _gathered(self, terms: list[tuple[int, Expr]], factor: Factor, offsets: list[Offset]) -> Expr:
        """A sum, with its zero points, its numbers and its bias as one constant."""
        varying = []
        for sign, term in terms:
            own = self._as_offset(term)
            if own and _no_larger([*offsets, own]):
                offsets.append(own.times(factor, sign))
            else:
                varying.append((sign, term))
        total: Expr | None = None
        for sign, term in varying:
            if term.op in ("max", "min") and sign > 0 and len(varying) == 1 and not _joined(offsets).shape:
                return self.value(term, factor, _joined(offsets))
            part = self._term(term, factor) if not term.args or term.op == "snap" else self.value(term, factor)
            first = self._sum(offsets) if total is None else total
            total = first + part if sign > 0 else first - part
        return total or self._sum(offsets)

    def _sum(self, offsets: Sequence[Offset]) -> Expr:
        data, shape = _joined(offsets)
        return self.operands.constant(data, shape, self.dims) if shape else self.operands.scalar(data)

    def _offset(self, term: Expr) -> Offset | None:
        if term.op == "operand" and not self.operands.memory.is_constant(self.leaves[term.index]):
            return less_zero(self.operands.memory.activation(self.leaves[term.index]))
        return self.root.offset if term is REDUCED else None

    def _as_offset(self, term: Expr) -> Offset | None:
        if term.op == "number":
            return Offset(fixed(term.value))
        node, memory = self.leaves[term.index] if term.op == "operand" else None, self.operands.memory
        if node is None or not memory.is_constant(node) or self._type(node) != "fp32":
            return None
        constant = memory.constant((self.operands.sink, node, False), Packing("fp32"))
        view = constant.stored.view
        return Offset(constant.numbers, tuple(n if s else 1 for n, s in zip(view.shape, view.strides, strict=True)))

    def _type(self, constant: Node) -> Storage:
        """One as large as the result is stored as wide as that; biases and gains stay in fp32."""
        large = constant.size >= math.prod(self.shape) and sum(n > 1 for n in constant.shape) > 1
        return self.wide_as if large else "fp32"

    def _term(self, e: Expr, factor: Factor) -> Expr:
        """A leaf or a rounding, times `factor`, but for its zero point."""
        scalar = self.operands.scalar
        if steps := Steps.of(e):
            count = self.value(e.args[0], fixed(1 / steps.scale))
            count = apply("round", apply("min", apply("max", count, float(steps.low)), float(steps.high)))
            return count * (scalar(Derived(np.multiply, (fixed(steps.scale), factor))) if factor else steps.scale)
        if e.op == "operand":
            return self._leaf(e.index, factor)
        if e is not REDUCED:
            return scalar(Derived(np.multiply, (fixed(e.value), factor))) if factor and e.value else e
        raw, scale, axis = self.root.raw, times(self.root.scale, factor), self.root.axis
        if scale is None or axis is None:
            return raw * scalar(scale) if scale else raw
        shape = tuple(n if a == axis else 1 for a, n in enumerate(self.shape))
        return raw * self.operands.constant(scale, shape, self.dims)

    def _leaf(self, index: int, factor: Factor) -> Expr:
        operands, node = self.operands, self.leaves[index]
        stored = operands.memory.read((operands.sink, node, False), self._type(node))
        data, scale = stored.buffer.data, times(stored.scale, factor)
        if scale and data and stored.buffer.type == "fp32":
            folded = operands.memory.constants.buffer(Derived(np.multiply, (data, scale)), stored.buffer.size)
            return operands.add(stored._replace(buffer=folded), self.dims(stored.view))
        if index not in self._read:
            self._read[index] = operands.add(stored, self.dims(stored.view))
        return self._read[index] * operands.scalar(scale) if scale else self._read[index]


def _is_linear(e: Expr) -> bool:
    above_snaps = post_order([e], lambda x: () if x.op == "snap" else x.args)
    return all(x.op in (*_LINEAR, "snap") or not x.args for x in above_snaps)


def _terms(e: Expr, sign: int) -> Iterator[tuple[int, Expr]]:
    if e.op in ("add", "sub"):
        yield from _terms(e.args[0], sign)
        yield from _terms(e.args[1], sign if e.op == "add" else -sign)
    else:
        yield sign, e


def _shape(offsets: Sequence[Offset]) -> Shape:
    shape = np.broadcast_shapes(*(offset.shape for offset in offsets))
    return shape if math.prod(shape) > 1 else ()


def _no_larger(offsets: Sequence[Offset]) -> bool:
    return math.prod(_shape(offsets)) == max(math.prod(offset.shape) for offset in offsets)


def _joined(offsets: Sequence[Offset]) -> Offset:
    shapes, shape = [offset.shape for offset in offsets], _shape(offsets)

    def total(*values: np.ndarray) -> np.ndarray:
        parts = (np.reshape(value, own).astype(np.float64) for value, own in zip(values, shapes, strict=True))
        return np.reshape(reduce(np.add, parts), shape).astype(np.float32)

    return Offset(Derived(total, tuple(offset.data for offset in offsets)), shape)
