"""Execute a program's instructions on simulated memories, and return its values."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from codesign.errors import CodesignError, ProgramError
from codesign.ir.constant import Supplied
from codesign.isa import layout as isa
from codesign.isa.checker import name
from codesign.isa.layout import QUEUES
from codesign.isa.program import BLOCK, CORE, FIRST_BINDING, LAYER, Block, Program
from codesign.isa.regions import BOX_DIMS, declared_extents, operand_span
from codesign.sim import matrix, ports, units, vector

POISON = 0xFF  # a NaN in every float type
MOST_BYTES = 16 << 30


def run(program: Program, inputs: Mapping[str, np.ndarray], order_seed: int | None = None) -> dict[str, np.ndarray]:
    """The outputs by name. With `order_seed`, the queues take a random one of the orders that the waits allow."""
    if not isinstance(program, Program):
        raise CodesignError(f"run takes a program, not a {type(program).__name__}. Make one with compile.")
    arrays = ports.checked_inputs(inputs, {key: port.shape for key, port in program.inputs.items()})
    extra = {key: np.asarray(value) for key, value in inputs.items() if key not in arrays}
    supplied = _Supplied({**program.supplied, **extra})
    machine = _Machine(program, supplied)
    if unused := sorted(set(extra) - supplied.asked):
        raise CodesignError(f"there is no input named {unused[0]}. The inputs are: {', '.join(program.inputs)}.")
    for key, port in program.inputs.items():
        ports.write_input(machine.dram, key, port, arrays[key], supplied)
    with np.errstate(all="ignore"):
        for call, row in _schedule(program, order_seed):
            machine.execute(call, row)
        return {
            key: machine.kept_by_host[port.address] if port.address in machine.kept_by_host
            else ports.read_output(machine.dram, port, supplied)
            for key, port in program.outputs.items()
        }  # fmt: skip


class _Supplied(dict[str, np.ndarray]):
    """Remembers what was asked for: a weight that the model lacks may come among the inputs, and nothing else may."""

    def __init__(self, values: Mapping[str, np.ndarray]) -> None:
        super().__init__(values)
        self.asked: set[str] = set()

    def __getitem__(self, key: str) -> np.ndarray:
        self.asked.add(key)
        return super().__getitem__(key)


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


class _Machine:
    def __init__(self, program: Program, supplied: Supplied) -> None:
        arch = program.arch
        if program.dram_bytes > MOST_BYTES:
            raise CodesignError(
                f"this program addresses {program.dram_bytes / 2**30:.1f} GB, and run holds {MOST_BYTES >> 30}. "
                "Run a smaller model."
            )
        self.program, self.supplied = program, supplied
        self.dram = np.full(program.dram_bytes, POISON, np.uint8)
        sizes = arch.scratchpad.size_bytes, arch.matrix.accumulator_bytes
        self.memories = [(self.dram, *(np.full(n, POISON, np.uint8) for n in sizes)) for _ in range(arch.cores)]
        self.kept_by_host: dict[int, np.ndarray] = {}  # results whose shape depends on their values, by address
        self._box, self._extents = np.zeros((BOX_DIMS, 2), np.int64), np.zeros(isa.AXES, np.int64)
        for image in program.images:
            values = image.data.value(supplied)
            for memories in self.memories[: 1 if image.space == isa.DRAM else None]:
                ports.put(memories[image.space], image.address, image.type, values)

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
        if block.host:
            self._host(block, streams, addresses)
        elif form[isa.QUEUE] == isa.VECTOR:
            routine = block.routines[form[isa.ROUTINE]]
            vector.execute(routine, program.arch.vector, form, streams, addresses, origins, extents, *memories[1:])
        elif form[isa.QUEUE] == isa.MATRIX:
            matrix.multiply(row, form, streams, addresses, origins, memories)
        else:
            _transfer(form, streams, addresses, extents, memories, layer)

    def _host(self, block: Block, streams: np.ndarray, addresses: np.ndarray) -> None:
        assert block.host
        places = [
            (int(at), int(s[isa.TYPE]), int(s[isa.WINDOW_LIMIT])) for at, s in zip(addresses, streams, strict=True)
        ]
        value, stays = block.host(self.supplied, *(ports.get(self.dram, *place) for place in places[:-1]))
        if stays:
            self.kept_by_host[places[-1][0]] = value
        else:
            ports.put(self.dram, *places[-1][:2], value)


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
