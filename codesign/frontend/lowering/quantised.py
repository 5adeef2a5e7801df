"""Quantisation as float maps. Quantised values are whole numbers held in floats, so they are stored as activations."""

from __future__ import annotations

from dataclasses import replace

import ml_dtypes
import numpy as np

from codesign.frontend.lowering.indexing import UnsupportedError
from codesign.ir import builder as b
from codesign.ir import ops
from codesign.ir.expr import Expr
from codesign.ir.expr import apply as call
from codesign.ir.graph import Node


def dequantise(x: Node, scale: Node | float, zero: Node | float | None = None) -> Node:
    offset = b.literal(zero) if isinstance(zero, Node) else np.array(zero)
    if offset is not None and offset.size == 1 and (centred := _centred(x, offset.item())) is not None:
        x, zero = centred, None
    return b.map(lambda x, s, z: (x - z) * s, b.cast(x, "float"), scale, zero or 0.0, kind="float")


def _centred(x: Node, zero: float | None) -> Node | None:
    """x - zero, if `quantise` has just added that: the bounds move instead, which saves two operations a value."""
    if not zero or not isinstance(x.op, ops.Map):
        return None
    steps: list[tuple[str, float]] = []
    e = x.op.expr
    while len(steps) < 3 and len(e.args) == 2 and e.args[1].op == "number":
        steps.append((e.op, e.args[1].value))
        e = e.args[0]
    if [op for op, _ in steps] != ["min", "max", "add"] or steps[2][1] != zero:
        return None
    return replace(x, op=ops.Map(b.clamp(e, float(steps[1][1] - zero), float(steps[0][1] - zero))))


def quantise(x: Node, scale: Node | float, zero: Node | float | None, dtype: np.dtype) -> Node:
    zero = b.cast(zero, "float") if isinstance(zero, Node) else float(zero or 0)
    if b.kind_of(dtype) != "int":
        return b.map(lambda x, s, z: to_small_float(x / s + z, dtype), x, scale, zero)
    low, high = float(ml_dtypes.iinfo(dtype).min), float(ml_dtypes.iinfo(dtype).max)
    return b.map(lambda x, s, z: b.clamp(call("round", x / s) + z, low, high), x, scale, zero)


def to_small_float(x: Expr, dtype: np.dtype) -> Expr:
    """The nearest value of a float of 8 bits or fewer, saturating."""
    info = ml_dtypes.finfo(dtype)
    if info.nmant == 0 or dtype.itemsize > 1:
        raise UnsupportedError(f"it converts to {dtype.name}")
    x = b.clamp(x, -float(info.max), float(info.max))
    # Veltkamp's splitting keeps the leading bits of a normal number; below those, the spacing is even.
    spread = x * float(2 ** (23 - info.nmant) + 1)
    step = float(info.smallest_subnormal)
    small = b.lt(call("abs", x), float(info.smallest_normal))
    return b.select(small, call("round", x / step) * step, spread - (spread - x))


def spread(parameter: Node, x: Node, axis: int, block: int = 0) -> Node:
    """A scale or a zero point, for the tensor, along `axis` or in blocks along it, made to broadcast to x."""
    if parameter.size == 1:
        return b.reshape(parameter, ())
    axis = b.axis_of(axis, len(x.shape))
    if not block:
        return b.along(parameter, axis, len(x.shape))
    head, tail = parameter.shape[: axis + 1], parameter.shape[axis + 1 :]
    repeated = b.broadcast(b.reshape(parameter, (*head, 1, *tail)), (*head, block, *tail))
    return b.take(b.reshape(repeated, (*head[:-1], -1, *tail)), axis, 0, x.shape[axis])
