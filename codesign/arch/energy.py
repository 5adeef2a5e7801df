"""Energy from counts of what a run did. docs/area.md gives the equations."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from codesign.arch.area import OPERANDS, WORD_BITS, mac_cost, sum_bits
from codesign.arch.coefficients import REFERENCE_NM, log_interpolate
from codesign.arch.spec import Arch

_NODES = (7, REFERENCE_NM)
_SRAM_KB = (8, 32, 1024)


@dataclass(frozen=True)
class Activity:
    """What a run, or one layer of it, did on all cores together."""

    cycles: float
    array_macs: float
    vector_ops: float  # VLIW operations issued, each over all lanes
    scratchpad_bytes: float  # read and written
    accumulator_bytes: float
    dram_bytes: float
    extension_pj: float = 0.0  # that the design's own operations and units state for themselves


def energy_breakdown(arch: Arch, activity: Activity) -> dict[str, float]:
    """Joules by component. It is linear in the counts, so the layers of a run add up to the whole."""
    each = _picojoules(arch)
    return {
        "matrix": activity.array_macs * each.array_macs * 1e-12,
        "accumulator": activity.accumulator_bytes * each.accumulator_bytes * 1e-12,
        "vector": (activity.vector_ops * each.vector_ops + activity.extension_pj) * 1e-12,
        "scratchpad": activity.scratchpad_bytes * each.scratchpad_bytes * 1e-12,
        "dram": activity.dram_bytes * each.dram_bytes * 1e-12,
        "leakage": activity.cycles * each.cycles * 1e-12,
    }


@lru_cache(maxsize=64)
def _picojoules(arch: Arch) -> Activity:
    """The energy of one of each thing counted."""
    c, matrix = vars(arch.coefficients), arch.matrix
    switching = c["switching_activity"]
    logic = switching * log_interpolate(arch.node_nm, _NODES, (c["logic_energy_7nm"], 1))
    moving_bits = sum_bits(matrix) + matrix.bits * (2 if matrix.dataflow == "os" else 1)
    lane = c["lane_operation_pj"] + OPERANDS * WORD_BITS * c["register_bit_pj"]
    core_mm2 = arch.area_mm2 - arch.area_breakdown.get("dram_interface", 0)  # whose power is in the energy a bit
    return Activity(
        cycles=core_mm2 * c["leakage_mw_per_mm2"] * 1e3 / arch.clock_mhz,
        array_macs=logic * (mac_cost(matrix, c, "pj") + moving_bits * c["register_bit_pj"]),
        vector_ops=logic * lane * arch.vector.lanes,
        scratchpad_bytes=switching * _sram_pj_per_byte(arch.scratchpad.size_bytes, arch.node_nm, c),
        accumulator_bytes=switching * _sram_pj_per_byte(matrix.accumulator_bytes, arch.node_nm, c),
        dram_bytes=8 * c[f"{arch.dma.memory}_pj_per_bit"],
    )


def _sram_pj_per_byte(size_bytes: int, node_nm: float, c: Mapping[str, float]) -> float:
    by_node = [
        log_interpolate(size_bytes / 1024, _SRAM_KB, [c[f"sram_{kb}kb_{node}nm_pj"] for kb in _SRAM_KB])
        for node in _NODES
    ]
    return log_interpolate(node_nm, _NODES, by_node) / 8
