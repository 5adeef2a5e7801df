"""All that the planner can know about a workload's kernels before it sees a design, worked out once."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from codesign.ir.kernel import Buffer, Kernel
from codesign.lowering import Kernels
from codesign.mapping.attention import Attention
from codesign.mapping.groups import Group, groups_from
from codesign.mapping.split import Split, across_cores, whole
from codesign.result import Layer

STRIPES_TRIED = 3


class Catalogue:
    def __init__(self, program: Kernels) -> None:
        kernels = self.kernels = program.kernels
        self.lifetimes = program.lifetimes
        self.wholes = [whole(i, kernel) for i, kernel in enumerate(kernels)]
        self.layers = tuple(Layer(k.name, k.kind, k.sources, k.macs) for k in kernels)
        self.groups = [
            [(group, Attention.find(group)) for group in groups_from(program, i)] for i in range(len(kernels))
        ]
        self.overwritable = [self._overwritable(i, kernel) for i, kernel in enumerate(kernels)]
        # Gathers and the host reach DRAM alone.
        self.off_chip = {
            x.buffer for k in kernels for x in k.operands if k.host or any(d.kind == "indexed" for d in x.dims)
        }
        self._shared: dict[tuple[int, int], list[Split]] = {}

    def _overwritable(self, layer: int, kernel: Kernel) -> Buffer | None:
        """An input that dies here, and whose every element is read just where the output's is written."""
        out = kernel.output
        folded = kernel.term.operands() if kernel.term else []
        for i, x in enumerate(kernel.inputs):
            alike = (x.buffer.size, x.buffer.type, x.offset, x.dims) == (
                out.buffer.size,
                out.buffer.type,
                out.offset,
                out.dims,
            )
            alone = all(other.buffer is not x.buffer for j, other in enumerate(kernel.inputs) if j != i)
            if alike and alone and i not in folded and self.lifetimes.get(x.buffer, (0, -1))[1] == layer:
                return x.buffer
        return None

    def shared(self, layer: int, cores: int) -> list[Split]:
        if (layer, cores) not in self._shared:
            kernel = self.kernels[layer]
            self._shared[layer, cores] = [] if kernel.host else across_cores(layer, kernel, cores)
        return self._shared[layer, cores]

    @staticmethod
    def fusions(group: Group, attention: Attention | None, room: int, cores: int) -> Iterator[Split]:
        """The largest stripes that fit, of all and of those that give every core a share."""
        fitting = [stripe for stripe in group.stripes if stripe.local_bytes < room]
        even = [stripe for stripe in fitting if stripe.pieces % cores == 0 or stripe.pieces > 3 * cores]
        for stripe in dict.fromkeys(fitting[:STRIPES_TRIED] + even[:STRIPES_TRIED]):
            if split := group.split(stripe):
                yield split
        if attention and (attention.mask or not fitting or fitting[0].level >= len(group.axes) - 1):
            yield from (attention.split(*sizes) for sizes in attention.blocks(room))


_CATALOGUES: WeakKeyDictionary[Kernels, Catalogue] = WeakKeyDictionary()


def catalogue_of(program: Kernels) -> Catalogue:
    if program not in _CATALOGUES:
        _CATALOGUES[program] = Catalogue(program)
    return _CATALOGUES[program]
