"""A simulated run as a timeline in the Trace Event format, which Perfetto opens."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from codesign.errors import CodesignError
from codesign.isa.layout import LOAD, QUEUE_NAMES, QUEUES, STORE
from codesign.isa.program import LAYER, Program
from codesign.sim.events import TRACE_WORK

MOST_TRACED = 2_000_000


def trace_rows(program: Program | None) -> np.ndarray:
    count = program.instruction_count if program else 0
    if count > MOST_TRACED:
        raise CodesignError(
            f"a trace holds {MOST_TRACED:,} instructions, and this run has {count:,}. Trace a part of the model."
        )
    return np.zeros((count, TRACE_WORK + 1))


def write_trace(program: Program, rows: np.ndarray, path: str | os.PathLike[str]) -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"displayTimeUnit": "ns", "traceEvents": list(_events(program, rows))}, file)
    except OSError as error:
        raise CodesignError(
            f"{os.fspath(path)}: cannot write the trace: {error.strerror}. Choose another place."
        ) from error


def _events(program: Program, rows: np.ndarray) -> Iterator[dict[str, Any]]:
    mhz = program.arch.clock_mhz  # so cycles over this are microseconds
    for core in range(program.arch.cores):
        yield {"ph": "M", "name": "process_name", "pid": core + 1, "args": {"name": f"core {core}"}}
        for queue, name in enumerate(QUEUE_NAMES):
            thread = core * QUEUES + queue + 1
            yield {"ph": "M", "name": "thread_name", "pid": core + 1, "tid": thread, "args": {"name": name}}
    changes = []
    for queue, call, start, end, work in rows.tolist():
        layer = program.layers[program.calls[int(call), LAYER]]
        place = {"pid": int(queue) // QUEUES + 1, "tid": int(queue) + 1}
        yield {"ph": "X", "name": layer.name, "ts": start / mhz, "dur": (end - start) / mhz, **place}
        if queue % QUEUES in (LOAD, STORE) and end > start:
            changes += [(start, work / (end - start)), (end, -work / (end - start))]
    rate = 0.0
    for time, change in sorted(changes):
        rate += change
        yield {
            "ph": "C",
            "name": "DRAM",
            "pid": 1,
            "ts": time / mhz,
            "args": {"GB/s": round(max(rate, 0) * mhz / 1e3, 3)},
        }
