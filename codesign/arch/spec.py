"""`Arch`: one accelerator design, as an immutable value."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from codesign import quantities
from codesign.arch.area import area_breakdown
from codesign.arch.coefficients import Coefficients, overrides
from codesign.arch.display import as_html, as_text
from codesign.arch.sections import MEMORIES, WORD_BYTES, Cycles, Dma, Matrix, Scratchpad, Vector, key, real, whole
from codesign.errors import CodesignError, InfeasibleError
from codesign.quantities import show
from codesign.specfile import Document, KeyPath, Spec, explain, fold, joined, suggest


class Arch(Spec):
    """An accelerator design. Two are equal when their hardware is, whatever their names."""

    name: Annotated[str, Field(coerce_numbers_to_str=True)] = key("edge", "A label for reports.")
    clock_mhz: Annotated[float, real(quantities.MHZ)] = key(1000.0, "The one clock of the chip.", 0.01, 1e5)
    node_nm: Annotated[float, real(quantities.NM)] = key(16.0, "Process node, for area and energy.", 5, 45)
    cores: Annotated[int, whole()] = key(1, "Each has a matrix unit, a vector unit and a scratchpad.", 1, 1024)
    issue_cycles: Cycles = key(1, "Cycles that a queue spends starting each instruction.", 0, 10**6)
    matrix: Matrix = Matrix()
    vector: Vector = Vector()
    scratchpad: Scratchpad = Scratchpad()
    dma: Dma = Dma()
    coefficients: Coefficients = Field(default=Coefficients(), repr=False)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Arch) and _hardware(self) == _hardware(other))

    def __hash__(self) -> int:
        return hash(_hardware(self))

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def replace(self, changes: Mapping[str, Any]) -> Arch:
        """A design with these keys changed, as in `arch.replace({"matrix.rows": 64})`.

        Raises InfeasibleError if each value is valid but they do not go together.
        """
        return apply(self, Document(changes, ""))

    def get(self, key: str) -> Any:
        """The value of a dotted key as it was written: a null is None."""
        if key not in _GETTERS:
            key = canonical_key(key)
        return _GETTERS[key](self)

    def to_dict(self) -> dict[str, Any]:
        """Nested plain data that `load_arch` reads back. Nulls stay; coefficients appear only if overridden."""
        changed = overrides(self.coefficients)
        return _plain(self.model_dump(exclude={"coefficients"}) | ({"coefficients": changed} if changed else {}))

    def to_yaml(self) -> str:
        return "".join(_yaml_lines(self.to_dict(), ""))

    @cached_property
    def _area(self) -> dict[str, float]:
        return area_breakdown(self)

    @property
    def area_breakdown(self) -> dict[str, float]:
        """The area proxy by part, in mm2, all cores together."""
        return dict(self._area)

    @property
    def area_mm2(self) -> float:
        return sum(self._area.values())

    @property
    def dram_bytes_per_cycle(self) -> float:
        """What the whole chip sustains, after `dma.efficiency` and the limit on bursts in flight."""
        return self.dma.sustained_gb_s * 1e3 / self.clock_mhz

    @property
    def dram_latency_cycles(self) -> float:
        return self.dma.latency_ns * self.clock_mhz / 1e3

    @property
    def scratchpad_demand(self) -> int:
        """Bytes a cycle that keep the array, the vector unit and the DMA of one core all at their peaks."""
        matrix, vector = self.matrix, self.vector
        operands = (matrix.rows + matrix.cols) * max(matrix.bits, matrix.weight_bits) / 8
        dma = self.dma.bandwidth_gb_s * 1e3 / self.clock_mhz
        return math.ceil(operands + vector.ports * vector.lanes * WORD_BYTES + dma)

    @property
    def scratchpad_bytes_per_cycle(self) -> int:
        return self.scratchpad.bytes_per_cycle or self.scratchpad_demand


_hardware = attrgetter(*(name for name in Arch.model_fields if name != "name"))


def _walk(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, bool]]:
    for name, info in model.model_fields.items():
        yield prefix + name, isinstance(info.default, BaseModel)
        if isinstance(info.default, BaseModel):
            yield from _walk(type(info.default), f"{prefix}{name}.")


KEYS: tuple[str, ...] = tuple(name for name, is_section in _walk(Arch) if not is_section)
_SECTIONS = frozenset(name for name, is_section in _walk(Arch) if is_section)
_GETTERS = {name: attrgetter(name) for name in KEYS}


def canonical_key(key: str) -> str:
    """The spelling in `KEYS` of a dotted key."""
    name = fold(str(key))
    if name not in _GETTERS:
        raise CodesignError(f"{show(key)} is not an architecture key. {_suggestion(name)}")
    return name


def _suggestion(name: str) -> str:
    section, _, last = name.rpartition(".")
    if name == "base":
        return "Only `load_arch` takes a base."
    if name in _SECTIONS:
        return suggest("", [key for key in KEYS if key.startswith(f"{name}.")])
    if section and section not in _SECTIONS:
        return suggest(name, KEYS)
    prefix = f"{section}." if section else ""
    beside = [key.removeprefix(prefix) for key in (*KEYS, *sorted(_SECTIONS)) if key.rpartition(".")[0] == section]
    hint = suggest(last, beside if section else [*beside, "base"])
    if hint.endswith("?"):
        return hint.replace(" '", f" '{prefix}")
    elsewhere = suggest(last, KEYS)
    return elsewhere if elsewhere.endswith("?") else hint


def apply(arch: Arch, changes: Document) -> Arch:
    """`arch` with the keys of a document, which may be nested, dotted or both."""
    if not isinstance(changes.data, Mapping):
        raise changes.error((), f"{show(changes.data)} is not a mapping. Write it as {{'matrix.rows': 64}}.")
    values: dict[str, Any] = {}
    written: dict[str, KeyPath] = {}
    faults: list[str] = []
    for name, path, value in _entries(changes.data, "", ()):
        if name in _SECTIONS:
            faults.append(changes.message(path, f"is a section, not {show(value)}. Set its keys. {_suggestion(name)}"))
        elif name not in _GETTERS:
            faults.append(changes.message(path, f"unknown key. {_suggestion(name)}"))
        elif name in values:
            first = changes.place(*written[name]) or "another spelling"
            faults.append(changes.message(path, f"duplicate key, first set in {first}. Keep one of them."))
        else:
            values[name], written[name] = value, path
    try:
        changed = Arch.model_validate(_overlay(arch, values))
    except ValidationError as error:
        for detail in error.errors(include_url=False):
            name = ".".join(key for key in detail["loc"] if isinstance(key, str))
            faults.append(changes.message(written.get(name, (name,)), explain(detail, Arch)))
    if faults:
        raise joined(faults)
    for names, text in _conflicts(changed):
        path = next((written[name] for name in names if name in written), (names[0],))
        raise InfeasibleError(changes.message(path, text))
    return changed


def _entries(data: Mapping[Any, Any], prefix: str, above: KeyPath) -> Iterator[tuple[str, KeyPath, Any]]:
    for written, value in data.items():
        name, path = prefix + fold(str(written)), (*above, str(written))
        if name not in _SECTIONS:
            yield name, path, value
        elif isinstance(value, Mapping | Spec):
            yield from _entries(value.model_dump() if isinstance(value, Spec) else value, f"{name}.", path)
        elif value is not None:  # a heading whose keys are all commented out is fine
            yield name, path, value


def _overlay(model: BaseModel, values: Mapping[str, Any]) -> dict[str, Any]:
    """The model's fields with dotted keys set. Untouched sections stay instances, which pydantic does not recheck."""
    fields = {name: model.__dict__[name] for name in model.__pydantic_fields__}
    sections: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        head, dot, rest = name.partition(".")
        if dot:
            sections.setdefault(head, {})[rest] = value
        else:
            fields[name] = value
    return fields | {name: _overlay(fields[name], inner) for name, inner in sections.items()}


def _conflicts(arch: Arch) -> Iterator[tuple[tuple[str, ...], str]]:
    """Values that are valid alone but not together, with the keys concerned."""
    matrix, vector, dma = arch.matrix, arch.vector, arch.dma
    if matrix.weight_bits > matrix.bits:
        yield (
            ("matrix.weight_dtype", "matrix.dtype"),
            f"{matrix.weight_dtype} weights are wider than the {matrix.dtype} array. "
            "Narrow matrix.weight_dtype, or set it to null.",
        )
    if matrix.is_integer and not matrix.weight_type.startswith("int"):
        yield (
            ("matrix.weight_dtype", "matrix.dtype"),
            f"an {matrix.dtype} array cannot multiply {matrix.weight_dtype} weights. "
            "Make matrix.weight_dtype an integer type, or set it to null.",
        )
    if vector.ports > vector.slots:
        yield (
            ("vector.memory_ports", "vector.slots"),
            f"{vector.ports} memory ports are more than the {vector.slots} slots can use. "
            f"Set vector.memory_ports to {vector.slots} or less, or to null.",
        )
    limits = vars(arch.coefficients)
    if dma.bandwidth_gb_s > (highest := limits[f"{dma.memory}_max_gb_s"]):
        faster = [kind for kind in MEMORIES if limits[f"{kind}_max_gb_s"] >= dma.bandwidth_gb_s]
        choice = f"set dma.memory to {' or '.join(faster[:3])}, " if faster else ""
        yield (
            ("dma.bandwidth_gb_s", "dma.memory", f"coefficients.{dma.memory}_max_gb_s"),
            f"{dma.bandwidth_gb_s:g} GB/s is more than the {highest:g} that {dma.memory} offers. "
            f"Lower dma.bandwidth_gb_s, {choice}or raise coefficients.{dma.memory}_max_gb_s.",
        )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, tuple):
        return list(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _yaml_lines(data: Mapping[str, Any], indent: str) -> Iterator[str]:
    for name, value in data.items():
        if isinstance(value, dict):
            yield f"{indent}{name}:\n"
            yield from _yaml_lines(value, indent + "  ")
        elif name == "name":
            yield f"name: {json.dumps(value, ensure_ascii=not value.isprintable())}\n"
        else:
            yield f"{indent}{name}: {json.dumps(value).replace(chr(34), '')}\n"
