"""An accelerator design: its keys, its file, its area and its energy."""

from codesign.arch.energy import Activity, energy_breakdown
from codesign.arch.load import bundled_archs, load_arch
from codesign.arch.sections import DTYPE_BITS, SPECIAL_FUNCTIONS, Dma, Latency, Matrix, Scratchpad, Vector
from codesign.arch.spec import KEYS, Arch, canonical_key

# Keys whose faster value costs no area, so that a sweep of area against speed just takes it.
FREE_KEYS = frozenset(
    {"name", "clock_mhz", "node_nm", "issue_cycles", "dma.efficiency", "dma.latency_ns", "dma.interface"}
    | {"matrix.stream_multiple"}
    | {key for key in KEYS if key.startswith(("vector.latency.", "coefficients."))}
)

__all__ = [
    "DTYPE_BITS",
    "FREE_KEYS",
    "KEYS",
    "SPECIAL_FUNCTIONS",
    "Activity",
    "Arch",
    "Dma",
    "Latency",
    "Matrix",
    "Scratchpad",
    "Vector",
    "bundled_archs",
    "canonical_key",
    "energy_breakdown",
    "load_arch",
]
