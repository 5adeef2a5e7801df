"""Operators whose results follow from attributes and shapes."""

from __future__ import annotations

import math

import numpy as np
from onnx import AttributeProto

from codesign.frontend.onnx.call import Call, lowers
from codesign.frontend.onnx.values import Tensor, empty, from_array, numpy_type, tensor
from codesign.frontend.onnx.weights import check_shape
from codesign.ir import builder as b


@lowers("Constant", "constant")
def constant(c: Call) -> Tensor:
    weights = c.importer.weights
    if found := c.attribute("value", AttributeProto.TENSOR):
        found.t.name = found.t.name or c.proto.output[0]  # the name that a missing value is supplied under
        return weights.tensor(found.t)
    if found := c.attribute("sparse_value", AttributeProto.SPARSE_TENSOR):
        return weights.sparse(found.sparse_tensor)
    for name, read, dtype in (
        ("value_int", c.integer, np.int64),
        ("value_ints", c.ints, np.int64),
        ("value_float", c.number, np.float32),
        ("value_floats", c.floats, np.float32),
    ):
        if name in c.attributes:
            weights.written.add(result := from_array(np.array(read(name), dtype)))
            return result
    raise ValueError("it holds no numbers")


@lowers("ConstantOfShape", "constant")
def constant_of_shape(c: Call) -> Tensor:
    shape = tuple(c.wholes(0) or ())
    found = c.attribute("value", AttributeProto.TENSOR)
    fill = c.importer.weights.tensor(found.t) if found else from_array(np.float32(0))
    if min(shape, default=1) < 1:
        return empty(shape, fill.dtype)
    check_shape(shape)
    value = b.literal(fill.node)
    if fill.node.kind == "float" and c.tensor(0) in c.importer.weights.written and value:
        # This is how a model's weights are left out. They must cost what real ones do, so nothing may see that they
        # are all alike.
        return tensor(b.lazy(lambda: np.broadcast_to(value.reshape(()), shape), shape), fill.dtype)
    return tensor(b.broadcast(b.reshape(fill.node, ()), shape), fill.dtype)


@lowers("Shape", "constant")
def shape(c: Call) -> np.ndarray:
    dims = c.tensor(0).shape
    return np.array(dims[c.integer("start", 0) : c.integer("end", len(dims))], np.int64)


@lowers("Size", "constant")
def size(c: Call) -> np.ndarray:
    return np.array(math.prod(c.tensor(0).shape), np.int64)


@lowers("Range", "constant")
def range_(c: Call) -> Tensor:
    c.ignore("stash_type")
    start, limit, delta = (c.value(i).item() for i in range(3))
    count = -((start - limit) // delta) if c.tensor(0).integer else math.ceil((limit - start) / delta)
    if count < 1:
        return empty((0,), c.tensor(0).dtype)
    return tensor(b.map(lambda i: i * delta + start, b.iota([count], 0)), c.tensor(0).dtype)


@lowers("EyeLike", "constant")
def eye_like(c: Call) -> Tensor:
    dims, k = c[0].shape, c.integer("k", 0)
    dtype = numpy_type(c.integer("dtype")) if "dtype" in c.attributes else c.tensor(0).dtype
    return tensor(b.map(b.eq, b.iota(dims, 0, k), b.iota(dims, 1), kind=b.kind_of(dtype)), dtype)
