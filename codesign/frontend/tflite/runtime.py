"""LiteRT's interpreter: the reference for a whole model, and the host for single operators."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from codesign.errors import CodesignError
from codesign.frontend.tflite.model import Tensor, whole_numbers
from codesign.frontend.translation import first_line


def packed(tables: Any) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(tables.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def run(content: bytes, given: Mapping[int, np.ndarray], wanted: Sequence[int], place: str) -> list[np.ndarray]:
    """The tensors `wanted` of the first subgraph. The delegates stay off, as they approximate."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            interpreter = Interpreter(model_content=content, experimental_op_resolver_type=plain)
        for detail in interpreter.get_input_details():
            if detail["index"] in given and tuple(detail["shape"]) != given[detail["index"]].shape:
                interpreter.resize_tensor_input(detail["index"], given[detail["index"]].shape)
        interpreter.allocate_tensors()
        for index, value in given.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in wanted]
    except (RuntimeError, ValueError) as error:
        raise CodesignError(f"{place}: LiteRT cannot run this ({first_line(error)}). It can still be timed.") from error


def run_operator(
    operator: Any, inputs: Sequence[Tensor], outputs: Sequence[Tensor], place: str, *values: np.ndarray
) -> list[np.ndarray]:
    """One operator on the real `values` of `inputs`, as a model of its own."""
    tables = copy.copy(outputs[0].model.tables)
    graph = schema.SubGraphT()
    graph.operators = [copy.copy(operator)]
    tables.subgraphs, tables.signatureDefs, tables.metadata = [graph, *tables.subgraphs[1:]], None, None
    tables.operatorCodes, graph.operators[0].opcodeIndex = [tables.operatorCodes[operator.opcodeIndex]], 0
    if not any("ubgraph" in field for field in vars(operator.builtinOptions or graph)):
        tables.subgraphs, tables.buffers = [graph], [schema.BufferT()]
    else:
        tables.operatorCodes, graph.operators[0].opcodeIndex = (
            outputs[0].model.tables.operatorCodes,
            operator.opcodeIndex,
        )
    used = [i for side in (operator.inputs, operator.outputs, operator.intermediates) for i in whole_numbers(side)]
    place_of = {index: i for i, index in enumerate(dict.fromkeys(i for i in used if i >= 0))}
    graph.tensors = [copy.copy(outputs[0].siblings[index]) for index in place_of]
    for side in ("inputs", "outputs", "intermediates"):
        setattr(graph.operators[0], side, [place_of.get(i, -1) for i in whole_numbers(getattr(operator, side))])
    given = {place_of[tensor.index]: tensor.raw(value) for tensor, value in zip(inputs, values, strict=True)}
    for i, table in enumerate(graph.tensors):
        table.buffer, table.sparsity = 0, None
        if i in given:
            table.shape = table.shapeSignature = list(given[i].shape)
    graph.inputs, graph.outputs = list(given), graph.operators[0].outputs
    results = run(packed(tables), given, graph.outputs, place)
    return [tensor.real(result) for tensor, result in zip(outputs, results, strict=True)]
