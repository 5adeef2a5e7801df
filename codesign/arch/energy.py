"""Energy from counts of what a run did."""

from dataclasses import dataclass

from codesign.arch.spec import Arch


@dataclass(frozen=True)
class Activity:
    """What a run, or one layer of it, did on all cores together."""

    cycles: float
    array_macs: float
    vector_ops: float  # VLIW operations issued, each over all lanes
    scratchpad_bytes: float
    accumulator_bytes: float
    dram_bytes: float


def energy_breakdown(arch: Arch, activity: Activity) -> dict[str, float]:
    """Joules by component."""
    return {
        "matrix": activity.array_macs * 0.3e-12,
        "accumulator": activity.accumulator_bytes * 1e-12,
        "vector": activity.vector_ops * arch.vector.lanes * 1e-12,
        "scratchpad": activity.scratchpad_bytes * 2e-12,
        "dram": activity.dram_bytes * 64e-12,
        "leakage": activity.cycles / arch.clock_mhz * 1e-6 * arch.area_mm2 * 5e-3,
    }
