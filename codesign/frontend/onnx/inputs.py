"""The inputs of an ONNX model: their sizes, which are fixed, which are really weights, and which is the batch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from codesign.errors import CodesignError
from codesign.frontend.dims import bind_dims
from codesign.frontend.imported import Request
from codesign.frontend.onnx.values import Tensor, empty, from_array, numpy_type, tensor
from codesign.frontend.onnx.weights import check_shape
from codesign.ir import builder as b

_WEIGHT_NAME = re.compile(r"^w|[._/]w|weight|kernel|matmul", re.IGNORECASE)
_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_PARAMETRISED = _PRODUCTS | {"BatchNormalization", "LayerNormalization", "InstanceNormalization", "PRelu"}


@dataclass(frozen=True)
class Inputs:
    values: dict[str, Tensor]
    live: list[str]  # those that stay inputs
    fixed: dict[str, np.ndarray]  # those that are given or empty
    dims: dict[str, int]
    batch: int
    old_batch: int | None  # the file's fixed batch, if the user asks for another
    notes: list[str]
    sizes: Mapping[str, Sequence[int | str]]


def bind_inputs(graph: onnx.GraphProto, request: Request) -> Inputs:
    place = request.place
    stored = {x.name for x in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
    ports = {x.name: x for x in graph.input if x.name not in stored}  # IR version 3 lists initializers as inputs
    dtypes = {name: _dtype(port, place) for name, port in ports.items()}
    fixed, dims = dict(request.values), dict(request.dims)
    if unknown := [name for name in fixed if name not in ports]:
        raise CodesignError(f"{place}: values names {unknown[0]!r}, but the inputs are {', '.join(ports)}.")
    declared = {name: _sizes(port) for name, port in ports.items()}
    symbols = {n for sizes in declared.values() for n in sizes or ()}
    scalars = {name: dims.pop(name) for name in ports if name in dims and name not in symbols}
    for name, size in scalars.items():
        fixed[name] = np.full([1] * len(declared[name] or ()), size)
    for name, value in fixed.items():
        sizes = declared[name]
        if value.dtype.kind in "OSUc" or not (sizes is None or _fits(value.shape, sizes)):
            raise CodesignError(
                f"{place}: input {name!r} cannot be fixed to this value. Give numbers of shape {sizes}."
            )
        fixed[name] = value.astype(dtypes[name])
    if shapeless := [name for name in ports if declared[name] is None and name not in fixed]:
        raise CodesignError(f"{place}: input {shapeless[0]!r} has no shape. Export the model with input shapes.")

    weights = _weights_among(graph, set(ports) - set(fixed), stored)
    open_sizes = {name: declared[name] or [] for name in ports if name not in fixed}
    data = {name: sizes for name, sizes in open_sizes.items() if name not in weights}
    first = next((sizes for sizes in data.values() if len(sizes) > 1), [None])
    old_batch = first[0] if isinstance(first[0], int) and first[0] > 0 and "batch" not in symbols else None
    if any(isinstance(n, str) and "batch" in n.lower() for n in symbols):
        old_batch = None
    batched = old_batch == 1 or (old_batch is not None and _is_batched(graph, data, dtypes))
    if not batched:
        old_batch = None
        if dims.get("batch") == 1 and all(isinstance(n, int) and n >= 0 for sizes in data.values() for n in sizes):
            del dims["batch"]  # a model with no batch axis is one sample
    if old_batch is not None and "batch" in dims:
        open_sizes |= {name: ["batch", *s[1:]] for name, s in data.items() if len(s) > 1 and s[0] == old_batch}
    binding = bind_dims(open_sizes, dims, place)

    notes = list(binding.notes)
    values = {name: from_array(value) for name, value in fixed.items()}
    for name, shape in binding.shapes.items():
        check_shape(shape)
        dtype = dtypes[name]
        # Integers of 8 bits or fewer are quantised data, which is stored as activations are.
        kind = "float" if dtype.itemsize == 1 and dtype.kind != "b" else b.kind_of(dtype)
        if 0 in shape:
            values[name], fixed[name] = empty(shape, dtype), np.zeros(shape, dtype)
        elif name in weights:
            message = f"{place}: the weight {name!r} is an input of the model. Give it a value, or use verify."
            values[name] = tensor(b.missing(name, shape, message, b.kind_of(dtype)), dtype)
        else:
            values[name] = tensor(b.input(name, shape, kind), dtype)
    if np.float64 in dtypes.values():
        notes.append("float64 is computed in fp32.")
    if weights:
        notes.append(f"{len(weights)} inputs, such as {weights[0]!r}, are taken to be weights.")
    batch = binding.dims.get("batch", 1)
    if "batch" not in binding.dims and old_batch and old_batch > 1:
        batch = old_batch
        notes.append(f"the first axis of the input is taken as a batch of {batch}. Set samples if it is not.")
    live = [name for name in ports if name not in fixed and name not in weights]
    changed = old_batch if dims.get("batch", old_batch) != old_batch else None
    return Inputs(values, live, fixed, binding.dims | scalars, batch, changed, notes, binding.sizes)


def _dtype(port: onnx.ValueInfoProto, place: str) -> np.dtype:
    try:
        if not port.type.HasField("tensor_type"):
            raise ValueError("it is not a tensor")
        b.kind_of(dtype := numpy_type(port.type.tensor_type.elem_type))
    except ValueError as error:
        raise CodesignError(f"{place}: input {port.name!r}: {error}. Export the model with numeric inputs.") from error
    return dtype


def _sizes(port: onnx.ValueInfoProto) -> list[int | str | None] | None:
    if not port.type.tensor_type.HasField("shape"):
        return None
    return [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in port.type.tensor_type.shape.dim]


def _fits(shape: tuple[int, ...], sizes: list[int | str | None]) -> bool:
    return len(shape) == len(sizes) and all(
        not isinstance(n, int) or n in (m, -1) for m, n in zip(shape, sizes, strict=True)
    )


def _weights_among(graph: onnx.GraphProto, inputs: set[str], stored: set[str]) -> list[str]:
    """The inputs that are parameters, if the model was exported without any: several layers read their weights from
    inputs, and none has its own. A product of two inputs may be just that, so only its name can tell."""
    uses = defaultdict(list)
    for node in graph.node:
        for slot, name in enumerate(node.input):
            uses[name].append((node, slot))

    def is_parameter(name: str, depth: int = 0) -> bool:
        return bool(uses[name]) and all(
            (slot > 0 and node.op_type in _PARAMETRISED)
            or (node.op_type == "Transpose" and depth == 0 and all(is_parameter(x, 1) for x in node.output))
            for node, slot in uses[name]
        )

    ranks = {x.name: len(x.type.tensor_type.shape.dim) for x in graph.input}
    batched = {x for x in inputs for node, _ in uses[x] if node.op_type == "MatMul" and ranks[x] != 2}
    found = [x.name for x in graph.input if x.name in inputs - batched and is_parameter(x.name)]
    readers = {x: {node.op_type for node, slot in uses[x] if slot < 2} for x in found}
    filters = {"Conv", "ConvTranspose"}
    main = [x for x in found if readers[x] & filters or (ranks[x] == 2 and _WEIGHT_NAME.search(x))]
    has_own = any(node.op_type in _PRODUCTS and stored.intersection(node.input[1:2]) for node in graph.node)
    if len(main) < 2 or has_own or len(found) == len(inputs):
        return []
    biases = [x for x in inputs if ranks[x] == 1 and {node.op_type for node, _ in uses[x]} == {"Add"}]
    return found + sorted(biases)


def _is_batched(graph: onnx.GraphProto, data: dict[str, list[int | str | None]], dtypes: dict[str, np.dtype]) -> bool:
    """Whether the first input is images or token ids, whose first axis is a batch. That of a matrix need not be."""
    name, sizes = next((name, sizes) for name, sizes in data.items() if len(sizes) > 1)
    if dtypes[name].kind == "i" and dtypes[name].itemsize >= 4:
        return len(sizes) == 2
    return len(sizes) >= 3 and any("Conv" in node.op_type for node in graph.node)
