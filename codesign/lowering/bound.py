"""The work that no compiler could avoid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codesign.ir.kernel import BITS, Access, Buffer, Dim, Kernel
from codesign.lowering.causal import causal_mask


class Unavoidable(NamedTuple):
    macs: int
    weight_bytes: float
    activation_bytes: float


def unavoidable(kernels: Sequence[Kernel]) -> Unavoidable:
    """The MACs that are not on padding or masked, and the distinct bytes of the inputs, constants and outputs."""
    read: dict[Buffer, float] = {}
    written = 0.0
    for kernel in kernels:
        if kernel.host:
            continue
        for access in kernel.inputs:
            # Two accesses to one buffer may overlap, so only the larger is certain.
            if access.buffer.role in ("input", "constant"):
                read[access.buffer] = max(read.get(access.buffer, 0), _bytes(access, kernel.extents))
        if kernel.output.buffer.role == "output":
            written += _bytes(kernel.output, kernel.extents)
    weights = sum(size for buffer, size in read.items() if buffer.role == "constant")
    return Unavoidable(_macs(kernels), weights, sum(read.values()) - weights + written + _cached_bytes(kernels))


def _cached_bytes(kernels: Sequence[Kernel]) -> float:
    """What is read of a cache, which is an output that the caller has filled but for the part that kernels write."""
    read: dict[Buffer, float] = {}
    for kernel in kernels:
        for access in kernel.inputs:
            if access.buffer.role == "output" and not kernel.host:
                read[access.buffer] = max(read.get(access.buffer, 0), _bytes(access, kernel.extents))
    for kernel in kernels:
        if kernel.output.buffer in read:
            read[kernel.output.buffer] -= _bytes(kernel.output, kernel.extents)
    return sum(max(size, 0) for size in read.values())


def _macs(kernels: Sequence[Kernel]) -> int:
    total = 0.0
    kept = 1.0  # the share of scores that a causal mask leaves, for the two products around its softmax
    for kernel in kernels:
        if kernel.roles:
            macs = float(math.prod(kernel.extents))
            for dim in kernel.inputs[0].dims:
                if dim.kind == "window":
                    at = _positions(dim, kernel.extents)
                    macs *= np.count_nonzero((at >= 0) & (at < dim.size)) / at.size
            mask = causal_mask(kernel)
            share = float(mask.visible.mean()) / kernel.extents[mask.key_axis] if mask else 1.0
            total += min(macs, kernel.macs) * min(share, kept)
            kept = share
    return round(total)


def _positions(dim: Dim, extents: tuple[int, ...]) -> np.ndarray:
    taps = np.arange(extents[dim.tap] if dim.tap >= 0 else 1) * dim.dilation
    return np.arange(extents[dim.axis])[:, None] * dim.step + taps - dim.before


def _bytes(access: Access, extents: tuple[int, ...]) -> float:
    elements = 1
    for dim in access.dims:
        if dim.kind == "window" and dim.stride:
            at = np.unique(_positions(dim, extents))
            elements *= int(np.count_nonzero((at >= 0) & (at < dim.size)))
        elif dim.stride:
            elements *= min(dim.size, extents[dim.axis]) if dim.kind == "indexed" else dim.size
    return elements * BITS[access.buffer.type] / 8
