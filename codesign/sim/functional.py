"""Execute a program's instructions on simulated memories, and return its values."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from numbers import Integral

import numpy as np

from codesign.errors import CodesignError, ProgramError
from codesign.isa import layout as isa
from codesign.isa.checker import name
from codesign.isa.layout import QUEUES
from codesign.isa.program import BLOCK, CORE, FIRST_BINDING, LAYER, Program
from codesign.isa.regions import BOX_DIMS, declared_extents, operand_span
from codesign.sim import matrix, ports, units, vector
from codesign.sim.driver import Driver

POISON = 0xFF  # a NaN in every float type
MOST_BYTES = 16 << 30
PAGE = 1 << 16  # allocations start on one, and so on a burst


def run(program: Program, inputs: Mapping[str, np.ndarray], order_seed: int | None = None) -> dict[str, np.ndarray]:
    """The outputs by name. With `order_seed`, the queues take a random one of the orders that the waits allow."""
    if not isinstance(program, Program):
        raise CodesignError(f"run takes a program, not a {type(program).__name__}. Make one with compile.")
    return Driver(program, SimulatorDevice(order_seed)).run(inputs)


class SimulatorDevice:
    """The functional simulator as a `Device`. Its memories start as poison, and `order_seed` is as for `run`."""

    def __init__(self, order_seed: int | None = None) -> None:
        if not isinstance(order_seed, Integral | None):
            raise CodesignError(f"order_seed is {order_seed!r}. Give a whole number, or None for a fixed order.")
        self._seed = order_seed
        self._dram: dict[int, np.ndarray] = {}  # by address; none is given out twice
        self._edge = 0
        self._chip: tuple[int, int, int] | None = None
        self._cores: list[tuple[np.ndarray, ...]] = []  # each one's scratchpad and accumulator
        self._submitted: list[tuple[Program, np.ndarray]] = []

    def allocate(self, size: int) -> int:
        if (total := size + sum(map(len, self._dram.values()))) > MOST_BYTES:
            raise CodesignError(
                f"this takes {total / 2**30:.1f} GB of DRAM, and the simulator holds {MOST_BYTES >> 30}. "
                "Run a smaller model."
            )
        address, self._edge = self._edge, self._edge + (size // PAGE + 1) * PAGE
        self._dram[address] = np.full(size, POISON, np.uint8)
        return address

    def free(self, address: int) -> None:
        if self._dram.pop(address, None) is None:
            raise CodesignError(f"no allocation starts at {address}. Free what allocate returned, and only once.")

    def copy_in(self, address: int, data: bytes) -> None:
        values = np.frombuffer(data, np.uint8)
        self._at(address, len(values))[:] = values

    def copy_out(self, address: int, size: int) -> bytes:
        return self._at(address, size).tobytes()

    def submit(self, program: Program, base: int) -> None:
        if any(block.host for block in program.blocks):
            raise CodesignError("a device runs no host operators. Give this program to a Runtime.")
        self._submitted.append((program, self._at(base, program.dram_bytes)))

    def wait(self) -> None:
        submitted, self._submitted = self._submitted, []
        for program, dram in submitted:
            arch = program.arch
            if self._chip != (chip := (arch.cores, arch.scratchpad.size_bytes, arch.matrix.accumulator_bytes)):
                self._cores = [tuple(np.full(n, POISON, np.uint8) for n in chip[1:]) for _ in range(arch.cores)]
                self._chip = chip
            with np.errstate(all="ignore"):
                self._execute(Machine(program, [(dram, *core) for core in self._cores]))

    def _execute(self, machine: Machine) -> None:
        for call, row in _schedule(machine.program, self._seed):
            machine.execute(call, row)

    def _at(self, address: int, size: int) -> np.ndarray:
        for start, memory in self._dram.items():
            if start <= address <= address + size <= start + len(memory):
                return memory[address - start :][:size]
        raise CodesignError(f"the {size:,} bytes at {address} are not within one allocation. Allocate them first.")


def _schedule(program: Program, seed: int | None) -> Iterator[tuple[int, np.ndarray]]:
    """Each instruction with its call, in an order that keeps the queues and the waits, and knows nothing else."""
    pending: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    needs: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for waiter, position, awaited, count in program.waits.tolist():
        needs[waiter, position].append((awaited, count))
    for call, ((number, core, _, _), firsts) in enumerate(
        zip(program.calls.tolist(), program.firsts.tolist(), strict=True)
    ):
        block = program.blocks[number]
        waits = block.instructions[:, isa.WAITS : isa.EXTENTS].tolist()
        for row, queue, counts in zip(block.instructions, block.queues.tolist(), waits, strict=True):
            own = pending[core * QUEUES + queue]
            needs[core * QUEUES + queue, len(own)] += [
                (core * QUEUES + q, firsts[q] + n) for q, n in enumerate(counts) if n
            ]
            own.append((call, row))
    done: dict[int, int] = defaultdict(int)
    chance, priority = random.Random(int(seed or 0)), sorted(pending)
    while priority:
        # The order of preference changes now and then, so that one queue gets far ahead of the others.
        if seed is not None and chance.random() < 0.15:
            chance.shuffle(priority)
        ready = next((q for q in priority if all(done[other] >= n for other, n in needs[q, done[q]])), None)
        if ready is None:
            layer = program.layers[program.calls[pending[priority[0]][done[priority[0]]][0], LAYER]].name
            raise ProgramError(
                f"deadlock: {name(priority[0], done[priority[0]])} of {layer} waits for what never completes"
            )
        yield pending[ready][done[ready]]
        done[ready] += 1
        if done[ready] == len(pending[ready]):
            priority.remove(ready)


class Machine:
    def __init__(self, program: Program, memories: list[tuple[np.ndarray, ...]]) -> None:
        self.program, self.memories = program, memories
        self._box, self._extents = np.zeros((BOX_DIMS, 2), np.int64), np.zeros(isa.AXES, np.int64)

    def execute(self, call: int, row: np.ndarray) -> None:
        program = self.program
        block, memories = program.blocks[program.calls[call, BLOCK]], self.memories[program.calls[call, CORE]]
        form, layer = block.forms[row[isa.FORM]], program.layers[program.calls[call, LAYER]].name
        count, extents = form[isa.STREAM_COUNT], row[isa.EXTENTS :]
        streams = block.streams[form[isa.FIRST_STREAM] :][:count]
        operands = block.operands[row[isa.FIRST_OPERAND] :][:count]
        bases = program.bindings[program.calls[call, FIRST_BINDING] + streams[:, isa.SLOT]]
        for s in range(count):
            declared_extents(row, form, s, self._extents)
            low, high = operand_span(streams[s], operands[s], self._extents, self._box)
            space = streams[s, isa.SPACE]
            if high > low and (bases[s] + low < 0 or bases[s] + high > 8 * len(memories[space])):
                raise ProgramError(f"an instruction of {layer} reaches outside its {isa.SPACE_NAMES[space]}")
        addresses, origins = bases + operands[:, isa.OFFSET], np.ascontiguousarray(operands[:, isa.ORIGIN :])
        if form[isa.QUEUE] == isa.VECTOR:
            routine = block.routines[form[isa.ROUTINE]]
            vector.execute(routine, program.arch.vector, form, streams, addresses, origins, extents, *memories[1:])
        elif form[isa.QUEUE] == isa.MATRIX:
            matrix.multiply(row, form, streams, addresses, origins, memories)
        else:
            _transfer(form, streams, addresses, extents, memories, layer)


def _transfer(form: np.ndarray, streams: np.ndarray, addresses: np.ndarray, extents: np.ndarray,
              memories: tuple[np.ndarray, ...], layer: str) -> None:  # fmt: skip
    gathered, rows, limit = units.NO_ROW, np.zeros(0, np.int64), form[isa.TABLE_ROWS]
    if limit:
        gathered, kind = int(form[isa.LANE_AXIS]), streams[2, isa.TYPE]
        step = max(streams[2, isa.STRIDES + gathered] // isa.TYPE_BITS[kind], 0)
        rows = ports.get(memories[isa.SCRATCHPAD], addresses[2], kind, (extents[gathered] - 1) * step + 1)
        rows = rows.astype(np.int64)[np.arange(extents[gathered]) * step]
        if rows.min() < -limit or rows.max() >= limit:
            wrong = rows[(rows < -limit) | (rows >= limit)][0]
            raise CodesignError(f"{layer}: index {wrong} is outside its table of {limit} rows. Check the inputs.")
        rows %= limit
    source, target = (memories[space] for space in streams[:2, isa.SPACE])
    units.copy(source, target, streams, addresses, extents, gathered, rows)
