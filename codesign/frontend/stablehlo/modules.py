"""MLIR modules: their types, constants and functions, and running them with XLA."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import ml_dtypes
import numpy as np
from jax.extend import backend as xla
from jax.extend.mlir import refine_polymorphic_shapes
from jax.interpreters import mlir
from jaxlib.mlir.dialects import func, stablehlo

from codesign.errors import CodesignError
from codesign.frontend import limits
from codesign.frontend.translation import first_line
from codesign.ir import builder as b
from codesign.ir.graph import Node
from codesign.ir.ops import Kind

ir: Any = mlir.ir

_ELEMENTS = {"i1": "bool", "bf16": "bfloat16", "complex<f32>": "complex64", "complex<f64>": "complex128"}
_PREFIXES = {"f": "float", "i": "int", "si": "int", "ui": "uint"}


class TensorType(NamedTuple):
    """In the graph, a complex tensor has a last axis for its two parts."""

    sizes: tuple[int | None, ...]
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        if None in self.sizes:
            raise ValueError("the values of a tensor decide a size")
        return tuple(n or 0 for n in self.sizes) + (2,) * self.is_complex

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def kind(self) -> Kind:
        return "float" if self.is_complex else b.kind_of(self.dtype)


def type_of(value: Any) -> TensorType:
    if not isinstance(value.type, ir.RankedTensorType):
        raise ValueError(f"values of type {str(value.type)[:60]} are not supported")
    element = str(value.type.element_type)
    name = _ELEMENTS.get(element, "")
    if match := re.fullmatch(r"(f|i|si|ui)(\d+)(E\w+)?", "" if name else element):
        name = _PREFIXES[match[1]] + match[2] + (f"_{match[3].lower()}" if match[3] else "")
    if not (scalar := getattr(ml_dtypes, name, getattr(np, name, None))):
        raise ValueError(f"tensors of {element[:60]} are not supported")
    sizes = tuple(None if n < 0 else n for n in value.type.shape)
    limits.check("the rank of a tensor", len(sizes), limits.RANK)
    limits.check("the elements of a tensor", math.prod(n or 1 for n in sizes), limits.TENSOR_ELEMENTS)
    return TensorType(sizes, np.dtype(scalar))


def as_real(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def dense_value(attribute: Any, type: TensorType) -> np.ndarray:
    """NumPy has no buffer format for the narrow types, so those go by their text."""
    if type.dtype.kind != "V":
        return as_real(np.array(attribute).view(type.dtype))
    text = str(attribute).rpartition(":")[0]
    if (start := text.find('"0x')) >= 0:
        values = np.frombuffer(bytes.fromhex(text[start + 3 : text.rindex('"')]), type.dtype)
    else:
        words = re.findall(r"-?\d[\w.+-]*", text)
        bits = f"u{type.dtype.itemsize}"
        values = np.array(
            [np.array(int(w, 16), bits).view(type.dtype) if "x" in w else float(w) for w in words], np.float32
        )
    return values.reshape(type.shape if values.size > 1 else ())


def constant(attribute: Any, type: TensorType, module: Any) -> Node:
    """A splat gives a scalar."""
    if isinstance(attribute, ir.DenseElementsAttr):
        if attribute.is_splat and not type.is_complex:
            one = ir.RankedTensorType.get([], attribute.type.element_type, loc=ir.Location.unknown(module.context))
            scalar = ir.DenseElementsAttr.get_splat(one, attribute.get_splat_value())
            return b.constant(dense_value(scalar, TensorType((), type.dtype)))
        if math.prod(type.shape) <= b.SMALL or type.kind != "float":
            return b.constant(dense_value(attribute, type))
        return b.lazy(lambda: dense_value(attribute, type), type.shape)
    raise ValueError(f"a constant of the form {str(attribute)[:20]!r} is not supported")


def resource_name(attribute: Any) -> str | None:
    """The name of the blob that holds a constant, outside the module's body."""
    if isinstance(attribute, ir.DenseElementsAttr) or not str(attribute).startswith("dense_resource<"):
        return None
    return str(attribute).partition("<")[2].rpartition("> :")[0]


def resources(module: Any) -> dict[str, bytes]:
    """The bindings cannot read a blob. In text, its first four bytes give its alignment."""
    blobs = re.findall(r'^\s*(\S.*?): "0x[0-9A-F]{8}([0-9A-F]*)",?$', str(module).rpartition("{-#")[2], re.MULTILINE)
    return {name: bytes.fromhex(digits) for name, digits in blobs}


def functions(module: Any) -> dict[str, Any]:
    found = [op.operation for op in module.body.operations if op.operation.name == "func.func"]
    return {op.attributes["sym_name"].value: op for op in found}


def body(op: Any, region: int = 0) -> Any:
    if len(op.regions[region].blocks) != 1:
        raise ValueError("a function or a region must be one block")
    return op.regions[region].blocks[0]


def inner_operations(op: Any) -> Iterator[Any]:
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield inner.operation
                yield from inner_operations(inner.operation)


def operands_of(op: Any) -> list[Any]:
    """Its operands, and the values from outside that its regions use."""
    inner = list(inner_operations(op))
    blocks = [block for owner in (op, *inner) for region in owner.regions for block in region.blocks]
    own = {*(y for other in inner for y in other.results), *(x for block in blocks for x in block.arguments)}
    return list(dict.fromkeys(x for user in (op, *inner) for x in user.operands if x not in own))


@contextmanager
def _new_main(module: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """A copy of the module in which every function is private, and the arguments of a new `main` to fill."""
    with module.context, ir.Location.unknown():
        copy = ir.Module.parse(mlir.module_to_bytecode(module))
        for name, function in functions(copy).items():
            function.attributes["sym_visibility"] = ir.StringAttr.get("private")
            if name == "main":
                ir.SymbolTable.set_symbol_name(function, "codesign.main")
        with ir.InsertionPoint(copy.body):
            block = func.FuncOp("main", (inputs, outputs)).add_entry_block()
        with ir.InsertionPoint(block):
            yield copy, block.arguments


def with_shapes(module: Any, entry: Any, shapes: Sequence[Sequence[int]]) -> Any:
    """A module with a `main` that is `entry` for these shapes, and no dynamic size left inside."""
    old, name = entry.attributes["function_type"].value, entry.attributes["sym_name"].value
    with module.context, ir.Location.unknown():
        inputs = [ir.RankedTensorType.get(s, t.element_type) for s, t in zip(shapes, old.inputs, strict=True)]
    with _new_main(module, inputs, old.results) as (copy, arguments):
        operands = [stablehlo.convert(t, x) for t, x in zip(old.inputs, arguments, strict=True)]
        func.ReturnOp(func.CallOp(old.results, "codesign.main" if name == "main" else name, operands).results)
    return ir.Module.parse(refine_polymorphic_shapes(mlir.module_to_bytecode(copy)), module.context)


def alone(module: Any, op: Any) -> Any:
    """A module whose `main` is one operation, from `operands_of` it."""
    given = operands_of(op)
    with _new_main(module, [x.type for x in given], [y.type for y in op.results]) as (copy, arguments):
        clone, stand_in = op.clone().operation, dict(zip(given, arguments, strict=True))
        for user in (clone, *inner_operations(clone)):
            for i, x in enumerate(user.operands):
                if x in stand_in:
                    user.operands[i] = stand_in[x]
        func.ReturnOp(clone.results)
    return copy


class Executable:
    """A module's `main` on XLA's CPU back end, compiled when it is first run."""

    def __init__(self, make: Any, place: str) -> None:
        self._make, self._place = make, place
        self._loaded: Any = None

    def __call__(self, types: Sequence[TensorType], *arrays: np.ndarray) -> list[np.ndarray]:
        client = xla.get_backend("cpu")
        device = client.local_devices()[0]
        values = [x[..., 0] + 1j * x[..., 1] if t.is_complex else x for t, x in zip(types, arrays, strict=True)]
        try:
            if self._loaded is None:
                code = mlir.module_to_bytecode(self._make())
                self._loaded = client.compile_and_load(code, [device], xla.get_compile_options(1, 1))
            with jax.enable_x64():
                given = [jax.device_put(np.array(x, t.dtype), device) for t, x in zip(types, values, strict=True)]
                return [as_real(np.array(y)) for y in self._loaded.execute(given)]
        except (RuntimeError, ValueError, ir.MLIRError) as error:
            raise CodesignError(
                f"{self._place}: XLA cannot run this ({first_line(error)}). It can still be timed."
            ) from error
