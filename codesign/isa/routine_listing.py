"""A routine as text, one bundle a line."""

from collections import defaultdict

from codesign.isa.operations import Op
from codesign.isa.routine import (
    COPY,
    CYCLE,
    ELEMENT,
    FINISH,
    FIRST_IMMEDIATE,
    LOOP,
    NONE,
    OPCODE,
    SECTION_NAMES,
    SETUP,
    SOURCES,
    STREAM,
    TAP,
    TARGET,
    Routine,
)

# The prologue and epilogue repeat the kernel's operations, so very long ones are only summarised.
_LONGEST_RAMP = 128


def routine_listing(routine: Routine) -> str:
    lines = [
        f"initiation interval {routine.interval} (lower bound {routine.min_interval}), unroll {routine.unroll}, "
        f"{routine.registers} registers ({routine.rotating} rotating), {routine.spill_slots} spill slots"
    ]
    lines += [f"hand-written, as vector.kernels.{routine.kernel}"] * bool(routine.kernel)
    lines += [f"done by units.{routine.unit}; the bundles only say what it computes"] * bool(routine.unit)
    return "\n".join(lines + _straight(routine, SETUP) + _pipelined(routine) + _straight(routine, FINISH))


def _straight(routine: Routine, section: int) -> list[str]:
    issued = [(row[CYCLE], _operation(routine, row, 0)) for row in routine.section(section).tolist()]
    length = routine.setup_cycles if section == SETUP else routine.finish_cycles
    return _bundles(SECTION_NAMES[section], issued, length)


def _pipelined(routine: Routine) -> list[str]:
    """The kernel, between the passes over it in which the stage predicates turn on and off."""
    interval = routine.interval
    staged = []
    for row in routine.section(LOOP).tolist():
        stage, bundle = divmod(row[CYCLE], interval)
        staged.append((stage, bundle, f"p{stage} {_operation(routine, row, stage)}"))
    passes = max((stage for stage, _, _ in staged), default=0)
    prologue = [(p * interval + b, text) for p in range(passes) for stage, b, text in staged if stage <= p]
    epilogue = [(p * interval + b, text) for p in range(passes) for stage, b, text in staged if stage > p]
    return [
        *_bundles("prologue", prologue, passes * interval, _LONGEST_RAMP),
        *_bundles("kernel", [(bundle, text) for _, bundle, text in staged], interval),
        *_bundles("epilogue", epilogue, routine.loop_cycles - interval, _LONGEST_RAMP),
    ]


def _bundles(title: str, issued: list[tuple[int, str]], length: int, longest: float = float("inf")) -> list[str]:
    if not issued:
        return []
    if length > longest:
        return [f"{title}: {length} bundles, those of the kernel under its stage predicates"]
    bundles = defaultdict(list)
    for cycle, text in issued:
        bundles[cycle].append(text)
    return [f"{title}:", *(f"{cycle:5}  {{ {' | '.join(bundles[cycle]) or 'nop'} }}" for cycle in range(length))]


def _operation(routine: Routine, row: list[int], stage: int) -> str:
    def name(source: int) -> str:
        if source < 0:
            value = float(routine.immediates[FIRST_IMMEDIATE - source])
            return f"{value:.10g}" if value.is_integer() else f"{value:.7g}"
        # The window has turned `stage` times since this iteration began.
        return f"r{(source + stage) % routine.rotating if source < routine.rotating else source}"

    op = Op(row[OPCODE])
    fields = [name(source) for source in (row[TARGET], *row[SOURCES : SOURCES + 3]) if source != NONE]
    point = (f"+{row[COPY]}" if row[COPY] else "") + (f".tap{row[TAP]}" if row[TAP] else "")
    if row[STREAM] > routine.inputs:
        fields.append(f"slot{row[ELEMENT]}")
    elif row[STREAM] != NONE:
        stream = "out" if row[STREAM] == routine.inputs else f"x{row[STREAM]}"
        fields.append(stream + (f"[{row[ELEMENT]}]" if row[ELEMENT] else "") + point)
    elif op == Op.MASK:
        fields.append(f"point{point}")
    return f"{op.name.lower().replace('_', '.')} {', '.join(fields)}"
