"""Streaming models keep their state in resource variables. Here those become inputs and outputs."""

from __future__ import annotations

from codesign.frontend.tflite.model import Model, whole_numbers

_STATEFUL = {"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}


def expose_variables(model: Model) -> bool:
    """Rewrite the tables of the first subgraph, and say whether there was anything to do."""
    graph = model.tables.subgraphs[0]
    operators = [(model.operator_name(operator), operator) for operator in graph.operators or ()]
    if not any(kind in _STATEFUL for kind, _ in operators):
        return False
    inputs, outputs = whole_numbers(graph.inputs), whole_numbers(graph.outputs)
    handles: dict[int, bytes] = {}
    current: dict[bytes, int] = {}  # the tensor that holds each variable's value
    assigned: dict[bytes, int] = {}
    same: dict[int, int] = {}
    graph.operators = []
    for kind, operator in operators:
        operator.inputs = [same.get(i, i) for i in whole_numbers(operator.inputs)]
        if kind == "VAR_HANDLE":
            handles[int(operator.outputs[0])] = operator.builtinOptions.sharedName or b"variable"
        elif kind == "ASSIGN_VARIABLE":
            name = handles[operator.inputs[0]]
            current[name] = assigned[name] = operator.inputs[1]
        elif kind == "READ_VARIABLE":
            name, read = handles[operator.inputs[0]], int(operator.outputs[0])
            if name not in current:
                graph.tensors[read].name = name
                inputs.append(read)
            same[read] = current.setdefault(name, read)
        elif kind != "CALL_ONCE":  # which only gives the variables their first values
            graph.operators.append(operator)
    outputs = [same.get(i, i) for i in outputs]
    for name, tensor in assigned.items():
        if tensor not in inputs + outputs:
            graph.tensors[tensor].name = name + b".next"
        outputs += [tensor] * (tensor not in outputs)
    graph.inputs, graph.outputs, model.tables.signatureDefs = inputs, outputs, None
    return True
