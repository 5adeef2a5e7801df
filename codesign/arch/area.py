"""The area proxy."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from codesign.arch.spec import Arch


def area_breakdown(arch: Arch) -> dict[str, float]:
    matrix, vector = arch.matrix, arch.vector
    return {
        "matrix": arch.cores * matrix.rows * matrix.cols * matrix.bits * 4e-5,
        "accumulator": arch.cores * matrix.accumulator_bytes * 2e-6,
        "vector": arch.cores * vector.lanes * vector.slots * 3e-3,
        "scratchpad": arch.cores * arch.scratchpad.size_bytes * 1.8e-6,
        "dma": arch.dma.bandwidth_gb_s * 0.1,
    }
