"""What a routine costs on a design: its own bundles, or the fixed-function unit that it stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from codesign.errors import ProgramError
from codesign.isa.operations import CUSTOM
from codesign.isa.routine import LOOP, OPCODE, SECTION, Routine

if TYPE_CHECKING:
    from codesign.arch import Vector
    from codesign.arch.extensions import Unit

FEMTO = 1000  # a picojoule; the tables hold whole numbers


class Pace(NamedTuple):
    """The pairs are for an outer point, and for an iteration."""

    unroll: int
    interval: int
    fixed_cycles: int
    operations: tuple[int, int]
    femtojoules: tuple[int, int]  # that extensions state for themselves


def pace(routine: Routine, vector: Vector, units: Sequence[Unit]) -> Pace:
    if routine.unit:
        return _on_unit(routine, vector.lanes, units)
    energy = [0.0, 0.0]
    for op, own in zip(CUSTOM, vector.present_operations, strict=False):
        for section in routine.table[routine.table[:, OPCODE] == op, SECTION].tolist():
            energy[section == LOOP] += (own.energy_pj or 0) * vector.lanes * FEMTO
    fixed = routine.cycles(1) - routine.interval
    return Pace(routine.unroll, routine.interval, fixed, routine.operations, (round(energy[0]), round(energy[1])))


def _on_unit(routine: Routine, lanes: int, units: Sequence[Unit]) -> Pace:
    """It takes whole vectors, and gives at most one a cycle."""
    unit = next((unit for unit in units if unit.name == routine.unit), None)
    if unit is None:
        raise ProgramError(f"a routine is for units.{routine.unit}, which the design does not have")
    vectors = routine.taps * routine.unroll
    interval = max(-(-vectors * lanes // unit.elements_per_cycle), routine.unroll)
    if unit.energy_pj is None:
        return Pace(routine.unroll, interval, unit.latency, (0, vectors), (0, 0))
    return Pace(routine.unroll, interval, unit.latency, (0, 0), (0, round(vectors * lanes * unit.energy_pj * FEMTO)))
