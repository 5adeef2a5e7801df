"""What the kernels mean, in NumPy, at their own precision. It knows nothing of tiles, instructions or routines."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from codesign.ir.constant import Supplied
from codesign.ir.expr import REDUCED, Expr, operand
from codesign.ir.kernel import Access, Binding, Buffer, Kernel
from codesign.ir.types import BITS
from codesign.lowering import Kernels

_FLOATS = {"fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp8": ml_dtypes.float8_e4m3fn}
_SATURATES_AT = {"fp16": 65504.0, "fp8": 448.0}
_FOLDS: dict[str, Callable[..., np.ndarray]] = {
    "add": np.sum,
    "iadd": np.sum,
    "mul": np.prod,
    "imul": np.prod,
    "max": np.max,
    "min": np.min,
}


def evaluate_kernels(program: Kernels, inputs: Mapping[str, np.ndarray], supplied: Supplied) -> dict[str, np.ndarray]:
    memory: dict[Buffer, np.ndarray] = {}

    def stored(buffer: Buffer) -> np.ndarray:
        if buffer.data:
            return _rounded(np.ravel(buffer.data.value(supplied)), buffer.type)
        return memory.setdefault(buffer, np.zeros(buffer.size))

    def seen(port: Binding) -> np.ndarray:
        return as_strided(stored(port.buffer)[port.offset :], port.shape, [8 * s for s in port.strides])

    outputs, kept = {}, {}
    with np.errstate(all="ignore"):
        for name, port in program.inputs.items():
            value = np.asarray(inputs[name]).astype(np.float64)
            seen(port)[...] = _rounded(value / port.scale.value(supplied) if port.scale else value, port.buffer.type)
        for kernel in program.kernels:
            arrays, target = [stored(x.buffer) for x in kernel.inputs], kernel.output.buffer
            if kernel.host:
                value, stays = kernel.host(supplied, *arrays)
                if stays:
                    kept[target] = value
                else:
                    stored(target)[...] = _rounded(np.ravel(value), target.type)
            else:
                _at_points(stored(target), kernel.output, kernel, True)[...] = _rounded(
                    _value(kernel, arrays), target.type
                )
        for name, port in program.outputs.items():
            value = seen(port) * (port.scale.value(supplied) if port.scale else 1)
            value = np.asarray(np.rint(value) if port.dtype.kind in "iu" else value)
            outputs[name] = kept.get(port.buffer, value.astype(port.dtype))
    return outputs


def _rounded(values: np.ndarray, type: str) -> np.ndarray:
    values = np.asarray(values).astype(np.float64)
    if type.startswith("int"):
        limit = 2.0 ** (BITS[type] - 1)
        return np.clip(np.rint(np.nan_to_num(values)), -limit, limit - 1)
    limit = _SATURATES_AT.get(type, np.inf)
    return np.clip(values, -limit, limit).astype(np.float32).astype(_FLOATS[type]).astype(np.float64)


def _at_points(flat: np.ndarray, access: Access, kernel: Kernel, writable: bool = False,
               indices: np.ndarray | None = None) -> np.ndarray:  # fmt: skip
    """An operand with one dimension for each of the kernel's axes, of size 1 where it does not move."""
    dims = [d for d in access.dims if d.kind != "packed"]
    array = as_strided(flat[access.offset :], [d.size for d in dims], [8 * d.stride for d in dims], writeable=writable)
    for i, dim in enumerate(dims):
        if dim.kind == "window":
            margins = [(0, 0)] * i + [(dim.before, dim.reach(kernel.extents))] + [(0, 0)] * (len(dims) - i - 1)
            array = np.pad(array, margins, constant_values=-np.inf if kernel.reducer == "max" else 0.0)
        elif dim.kind == "indexed":
            assert indices is not None
            array = np.take(array, np.broadcast_to(indices.astype(np.int64).ravel(), kernel.extents[dim.axis]), axis=i)
    shape, strides = [1] * len(kernel.extents), [0] * len(kernel.extents)
    for dim, stride in zip(dims, array.strides, strict=True):
        for axis, step in itertools.islice(((dim.axis, dim.step), (dim.tap, dim.dilation)), 1 + (dim.tap >= 0)):
            shape[axis], strides[axis] = kernel.extents[axis], stride * step
    return as_strided(array, shape, strides, writeable=writable)


def _value(kernel: Kernel, arrays: list[np.ndarray]) -> np.ndarray:
    gathers = kernel.kind == "gather"
    indices = _at_points(arrays[1], kernel.inputs[1], kernel) if gathers else None
    values = [_at_points(flat, x, kernel, indices=indices) for flat, x in zip(arrays, kernel.inputs, strict=True)]

    def evaluate(expr: Expr, reduced: np.ndarray | None = None) -> np.ndarray:
        leaves = [e for e in expr.walk() if e.op in ("operand", "reduced")]
        given = [
            reduced if e is REDUCED else arrays[e.index][e.element] if e.element else values[e.index] for e in leaves
        ]
        return expr.substitute(lambda leaf: operand(leaves.index(leaf))).evaluate([np.asarray(v) for v in given])

    axes = list(range(len(kernel.extents)))
    if kernel.roles:
        moving = [[a for a in axes if v.shape[a] > 1] for v in values[:2]]
        kept = [a for a in axes[: kernel.parallel] if a in moving[0] + moving[1]]
        sums = np.einsum(values[0].squeeze(), moving[0], values[1].squeeze(), moving[1], kept, optimize=True)
        repeats = np.prod([kernel.extents[a] for a in axes[kernel.parallel :] if a not in moving[0] + moving[1]])
        return evaluate(kernel.result, sums.reshape([kernel.extents[a] if a in kept else 1 for a in axes]) * repeats)
    if kernel.term and kernel.reducer:
        terms = np.broadcast_to(evaluate(kernel.term), kernel.extents).astype(np.float64)
        return evaluate(
            kernel.result, _FOLDS[kernel.reducer](terms, axis=tuple(axes[kernel.parallel :]), keepdims=True)
        )
    return evaluate(kernel.result)
