"""Warnings about a study that will run, but may not answer its author's question."""

from __future__ import annotations

from collections.abc import Iterator

from codesign.arch import FREE_KEYS
from codesign.explore.metrics import AREA
from codesign.explore.spec import StudySpec, is_arch_key

_ENERGY = {"energy_j", "power_w"}
_COSTS_ENERGY = {"clock_mhz"}  # a faster clock draws more power


def advice(spec: StudySpec) -> Iterator[str]:
    metrics = {metric.rpartition(".")[2] for metric in spec.metrics}
    swept = [key for axis in spec.space.axes if len(axis.values) > 1 for key in axis.keys if is_arch_key(key)]
    for key in swept:
        if key in FREE_KEYS and not (key in _COSTS_ENERGY and "power_w" in metrics):
            yield (
                f"{key} has no cost in this study's objectives, so the front will just take its best value. "
                "Fix it in the architecture, or run a study for each value."
            )
    if AREA not in metrics and not metrics & _ENERGY and (resources := [key for key in swept if key not in FREE_KEYS]):
        yield (
            f"{', '.join(resources)}: no cost in this study's objectives, so the front will just take the largest "
            f"values. Add {AREA} as an objective or a constraint."
        )
    if spec.sampler == "grid" and spec.trials < spec.space.size:
        yield (
            f"The grid has {spec.space.size:,} designs, and {spec.trials:,} trials reach only its first corner. "
            f"Set trials to {spec.space.size}, or use the guided sampler."
        )
