"""Writes small TFLite files, for LiteRT and the reader to agree on."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from codesign.frontend.tflite.runtime import packed


@dataclass
class Tensor:
    """One that is fed or computed, unless it has `data`."""

    shape: tuple = ()
    dtype: str = "float32"
    data: np.ndarray = None
    scale: object = None
    zero: int = 0
    variable: bool = False
    sparsity: object = None


FLOAT = (Tensor(),)


def _fields(kind, **values):
    table = kind()
    assert set(values) <= set(vars(table)), values
    vars(table).update(values)
    return table


class File:
    def __init__(self):
        self.model = _fields(schema.ModelT, version=3, buffers=[schema.BufferT()], operatorCodes=[], subgraphs=[])
        self.subgraph()

    def subgraph(self):
        self.graph = _fields(schema.SubGraphT, tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, x, fed=True):
        """Its number. A number or None is passed on, and anything else that is no Tensor is a constant."""
        if x is None or type(x) is int:
            return -1 if x is None else x
        if not isinstance(x, Tensor):
            x = np.asarray(x)
            x = x.astype({"i": "int32", "f": "float32"}.get(x.dtype.kind, x.dtype))
            x = Tensor(x.shape, x.dtype.name, x)
        index, type_ = len(self.graph.tensors), getattr(schema.TensorType, x.dtype.upper())
        table = _fields(schema.TensorT, name=f"t{index}", shape=list(x.shape), type=type_, isVariable=x.variable)
        table.sparsity = x.sparsity
        if x.scale is not None:
            scales = np.ravel(x.scale).tolist()
            table.quantization = _fields(schema.QuantizationParametersT, scale=scales, zeroPoint=[x.zero] * len(scales))
        if x.data is not None:
            table.buffer = len(self.model.buffers)
            self.model.buffers.append(_fields(schema.BufferT, data=np.frombuffer(x.data.tobytes(), np.uint8)))
        elif fed and not x.variable:
            self.graph.inputs.append(index)
        self.graph.tensors.append(table)
        return index

    def add(self, name, inputs, outputs=FLOAT, options=None, **values):
        """The results become the graph's outputs."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        entry = _fields(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=1)
        entry.customCode = name if code == schema.BuiltinOperator.CUSTOM else None
        operator = _fields(schema.OperatorT, opcodeIndex=len(self.model.operatorCodes))
        operator.inputs = [self.tensor(x) for x in inputs]
        operator.outputs = self.graph.outputs = [self.tensor(y, fed=False) for y in outputs]
        if options:
            operator.builtinOptions = _fields(getattr(schema, f"{options}OptionsT"), **values)
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
        self.model.operatorCodes.append(entry)
        self.graph.operators.append(operator)
        return operator.outputs

    def write(self, folder):
        (folder / "m.tflite").write_bytes(packed(self.model))
        return folder / "m.tflite"


def sparse_rows(matrix):
    """A matrix in blocks of 1x2, of which only those that hold something are stored."""
    blocks = matrix.reshape(len(matrix), -1, 2)
    kept = blocks.any(-1)

    def vector(values):
        return _fields(schema.Int32VectorT, values=[int(n) for n in values])

    whole = schema.SparseIndexVector.Int32Vector
    columns = _fields(schema.DimensionMetadataT, format=1, arraySegmentsType=whole, arrayIndicesType=whole)
    columns.arraySegments, columns.arrayIndices = vector([0, *kept.sum(1).cumsum()]), vector(kept.nonzero()[1])
    levels = [_fields(schema.DimensionMetadataT, denseSize=n) for n in (len(matrix), 2)]
    layout = _fields(schema.SparsityParametersT, traversalOrder=[0, 1, 2], blockMap=[1])
    layout.dimMetadata = [levels[0], columns, levels[1]]
    return Tensor(matrix.shape, data=blocks[kept], sparsity=layout)
