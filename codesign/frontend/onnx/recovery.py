"""Shapes that went missing with the weights, worked out from what the file still says.

Each is recorded as assumed, so that the reference runs the same model.
"""

from __future__ import annotations

import math

import numpy as np

from codesign.frontend.onnx.call import Call
from codesign.ir import builder as b
from codesign.ir import ops
from codesign.ir.constant import Missing
from codesign.ir.evaluate import evaluate_nodes
from codesign.ir.graph import Node, topological


def _missing_name(x: Node) -> str | None:
    return x.op.data.name if isinstance(x.op, ops.Constant) and isinstance(x.op.data, Missing) else None


def _declared(c: Call) -> list[int]:
    """The output's declared sizes, with -1 for those that are not numbers."""
    declared = c.scope.types.get(c.proto.output[0])
    return [d.dim_value or -1 for d in declared.tensor_type.shape.dim] if declared else []


def reshape_target(c: Call) -> list[int] | None:
    """The shape of a Reshape, if its input that says so is missing in whole or in part."""
    if not c.has(1) or b.literal(c[1]) is not None:
        return None
    nodes, assumed = topological([c[1]]), c.importer.weights.assumed
    lost = {name: node for node in nodes if (name := _missing_name(node))}
    if not lost or any(isinstance(n.op, ops.Input | ops.Host | ops.Map) or n.size > b.SMALL for n in nodes):
        return None
    declared = _declared(c)
    if len(nodes) == 1 and len(declared) == c[1].size and declared.count(-1) <= 1:
        guess = dict.fromkeys(lost, np.array(declared))
    elif len(nodes) == 1 and c[1].size == 2 and len(c[0].shape) == 4:
        c.importer.notes[f"the shape {c.proto.input[1]!r} is missing, and is taken to flatten each sample."] = None
        guess = dict.fromkeys(lost, np.array([0, -1]))
    else:  # one unknown size follows from the others
        guess = {name: np.full(node.shape, -1) for name, node in lost.items()}
    shape = evaluate_nodes([c[1]], {}, guess | assumed)[0].tolist()
    if shape.count(-1) > 1:
        return None
    assumed.update(guess | assumed)
    return [c[0].shape[a] if n == 0 else n for a, n in enumerate(shape)]


def resize_parameter(c: Call, index: int, scales: bool) -> np.ndarray:
    """The scales or the sizes of a Resize: as given, or else as its declared output shows."""
    name, declared, shape = _missing_name(c[index]), _declared(c), c[0].shape
    if name is None or not len(declared) == len(shape) == c[index].size or -1 in declared[1:]:
        return c.value(index)
    sizes = np.array([shape[0], *declared[1:]])
    value = (sizes / shape).astype(np.float32) if scales else sizes
    if scales and any(math.floor(s * n) != size for s, n, size in zip(value, shape, sizes, strict=True)):
        return c.value(index)
    c.importer.weights.assumed[name] = value
    return value
