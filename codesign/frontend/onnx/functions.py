"""Functions: the model's own, and those by which the standard defines some operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

import onnx

from codesign.frontend import limits
from codesign.frontend.onnx.structure import all_nodes, domain_of
from codesign.frontend.onnx.values import Tensor, Value, type_proto

Key = tuple[str, str, str]


def key_of(node: onnx.NodeProto) -> Key:
    return domain_of(node.domain), node.op_type, node.overload


def local_functions(model: onnx.ModelProto) -> dict[Key, onnx.FunctionProto]:
    """The model's functions, once it is clear that expanding them stays within the limits."""
    functions = {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}
    sizes: dict[Key, int] = {}

    def size(nodes: Sequence[onnx.NodeProto], depth: int) -> int:
        limits.check("the depth of functions", depth, limits.DEPTH, "Is one recursive?")
        keys = [key_of(node) for node in all_nodes(nodes)]
        for key in keys:
            if key in functions and key not in sizes:
                sizes[key] = size(functions[key].node, depth + 1)
        return sum(1 + sizes.get(key, 0) for key in keys)

    limits.check("the number of nodes", size(model.graph.node, 0), limits.NODES)
    return functions


@cache
def schema_of(domain: str, op: str, version: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op, min(version, 2**31 - 1), domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def standard_function(
    node: onnx.NodeProto, args: Sequence[Value], opsets: Mapping[str, int]
) -> onnx.FunctionProto | None:
    domain = domain_of(node.domain)
    schema = schema_of(domain, node.op_type, opsets.get(domain, 1))
    if schema is None:
        return None
    function = onnx.FunctionProto()
    if schema.has_function:  # type: ignore[attr-defined]
        function.CopyFrom(schema.function_body)
    elif schema.has_context_dependent_function:  # type: ignore[attr-defined]
        types = [(type_proto(x) if isinstance(x, Tensor) else onnx.TypeProto()).SerializeToString() for x in args]
        function.ParseFromString(schema.get_context_dependent_function(node.SerializeToString(), types))  # type: ignore[attr-defined]
    function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.type)
    return function if function.node else None


def bound_body(function: onnx.FunctionProto, call: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """The function's nodes, with the attributes of this call in place."""
    given = {a.name: a for a in (*function.attribute_proto, *call.attribute)}
    body = onnx.GraphProto(node=function.node)
    for node in list(all_nodes(body.node)):
        for i in reversed(range(len(node.attribute))):
            name, reference = node.attribute[i].name, node.attribute[i].ref_attr_name
            if reference in given:
                node.attribute[i].CopyFrom(given[reference])
                node.attribute[i].name = name
            elif reference:
                del node.attribute[i]
    return body.node
