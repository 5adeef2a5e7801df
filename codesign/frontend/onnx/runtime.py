"""Run ONNX in onnxruntime: a whole model as the reference, or one node for the host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from codesign.errors import CodesignError
from codesign.frontend.imported import Arrays
from codesign.frontend.onnx.structure import all_nodes, subgraphs
from codesign.frontend.onnx.values import numpy_type
from codesign.frontend.onnx.weights import Weights
from codesign.ir.constant import Supplied

_IR_VERSION = 10  # onnxruntime refuses a newer one than it knows, though it may know all that the model uses
# The inputs that hold the activations' zero point, the weights, and theirs.
_INTEGER_PRODUCTS = dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (2, 3, 5))
_INTEGER_PRODUCTS |= dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 1, 3))


def run_model(model: onnx.ModelProto, feeds: Arrays, place: str) -> list[Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Its fusions change quantised arithmetic, and a reference should be the model as written.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model.ir_version = _IR_VERSION
    unsign_weights(model.graph)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, dict(feeds))
    except Exception as error:  # its exceptions share no narrower base
        raise CodesignError(f"{place}: onnxruntime cannot run this: {error}") from error


def unsign_weights(graph: onnx.GraphProto) -> None:
    """Give int8 weights that meet uint8 activations as uint8, which is the same model.

    On x86 without VNNI, onnxruntime adds such products in pairs that saturate at 16 bits (its "Quantize ONNX models").
    """
    stored = {tensor.name: tensor for tensor in graph.initializer}
    unsigned = {name for name, tensor in stored.items() if tensor.data_type == onnx.TensorProto.UINT8}
    unsigned.update(node.output[-1] for node in graph.node if node.op_type == "DynamicQuantizeLinear")
    for node in (node for node in graph.node if node.op_type in _INTEGER_PRODUCTS):
        zero, *places = _INTEGER_PRODUCTS[node.op_type]
        weights = [stored.get(name) for name in (node.input[i] for i in places if i < len(node.input))]
        signed = [x for x in weights if x is not None and x.data_type == onnx.TensorProto.INT8 and not x.data_location]
        if len(signed) == 2 and node.input[zero] in unsigned:
            for i, tensor in zip(places, signed, strict=True):
                node.input[i] = f"{tensor.name} as uint8"
                if node.input[i] not in stored:
                    shifted = numpy_helper.to_array(tensor).view(np.uint8) ^ 128
                    stored[node.input[i]] = numpy_helper.from_array(np.asarray(shifted, np.uint8), node.input[i])
                    graph.initializer.append(stored[node.input[i]])


def reference(source: onnx.ModelProto, weights: Weights, inputs: Arrays, supplied: Supplied) -> dict[str, np.ndarray]:
    """Weights from outside the model are fed as inputs, since a model cannot hold more than 2 GB."""
    model = onnx.ModelProto()
    model.CopyFrom(source)
    graph, given = model.graph, {**supplied, **inputs}
    feeds: dict[str, np.ndarray] = {}
    for i in reversed(range(len(graph.initializer))):
        proto = graph.initializer[i]
        if (value := _outside_value(proto, weights, given)) is not None:
            feeds[proto.name] = value
            del graph.initializer[i]
    for proto in inner_tensors(model):
        if (value := _outside_value(proto, weights, given)) is not None:
            proto.CopyFrom(numpy_helper.from_array(value, proto.name))
    stored = {proto.name for proto in graph.initializer} | {s.values.name for s in graph.sparse_initializer}
    for port in graph.input:
        if port.name not in stored and port.name not in feeds:
            if port.name not in given:
                raise CodesignError(f"{weights.place}: input {port.name!r} has no value. Give one.")
            feeds[port.name] = np.asarray(given[port.name]).astype(numpy_type(port.type.tensor_type.elem_type))
    del graph.input[:], graph.value_info[:]
    graph.input.extend(declared(name, value) for name, value in feeds.items())
    for port in graph.output:
        if port.type.HasField("tensor_type"):
            port.type.tensor_type.ClearField("shape")
    return dict(zip((port.name for port in graph.output), run_model(model, feeds, weights.place), strict=True))


def declared(name: str, value: np.ndarray) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _outside_value(proto: onnx.TensorProto, weights: Weights, given: Arrays) -> np.ndarray | None:
    read = weights.reader(proto)
    if not isinstance(read, str):
        return read() if proto.data_location == onnx.TensorProto.EXTERNAL else None
    dtype = numpy_type(proto.data_type)
    if proto.name not in given:
        raise CodesignError(read)
    return np.asarray(given[proto.name]).astype(dtype, copy=False).reshape(tuple(proto.dims))


def inner_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for node in all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)]):
        yield from (a.t for a in node.attribute if a.type == onnx.AttributeProto.TENSOR)
        for graph in subgraphs(node):
            yield from graph.initializer
