"""The command that says what a model is, before any design is chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from codesign.cli.options import Dims, Json, Model, Values, read_network
from codesign.cli.terminal import figure, say, say_json, say_table, scaled

if TYPE_CHECKING:
    from codesign.frontend import Workload


def inspect(model: Model, dims: Dims = None, values: Values = None, json: Json = False) -> None:
    """Show a model's inputs, operators, MACs and size."""
    facts = _facts(read_network(model, dims, values, host_ops="exclude"))
    if json:
        say_json(facts)
        return
    say(facts["name"])
    rows = [
        ("MACs", f"{facts['macs']:,}"),
        ("weights", f"{facts['weights']:,}"),
        ("bytes", f"{scaled(facts['bytes'], 'B')} of inputs, weights and outputs, at one byte each (int8)"),
        ("intensity", f"{figure(facts['intensity'])} MACs a byte, if each moves once"),
        ("samples", facts["samples"]),
        ("dimensions", " ".join(f"{name}={size}" for name, size in facts["dims"].items()) or "all fixed"),
    ]
    say_table(rows, "<<")
    for side in ("inputs", "outputs"):
        say(f"\n{side.capitalize()}")
        say_table(((name, port["dtype"], port["shape"]) for name, port in facts[side].items()), "<<<")
    say("\nOperators")
    uses = [(name, use["nodes"], f"{use['macs']:,}") for name, use in facts["operators"].items()]
    say_table([("", "nodes", "MACs"), *uses], "<>>")
    if facts["host"]:
        say("\nThe accelerator cannot run these. With --host-ops exclude, they go to the host")
        say_table(((node["name"], node["operator"], node["reason"]) for node in facts["host"]), "<<<")


def _facts(net: Workload) -> dict[str, Any]:
    from dataclasses import asdict

    from codesign.ir.ops import Constant

    graph = net.graph
    weights = sum(node.size for node in graph.nodes if isinstance(node.op, Constant))
    size = weights + sum(port.node.size for port in (*graph.inputs.values(), *graph.outputs.values()))
    operators = net.imported.operators if net.imported else {}
    by_work = sorted(operators.items(), key=lambda entry: (-entry[1].macs, -entry[1].nodes, entry[0]))
    inputs, outputs = (
        {name: {"dtype": str(port.dtype), "shape": list(port.node.shape)} for name, port in side.items()}
        for side in (graph.inputs, graph.outputs)
    )
    return {
        "name": net.name,
        "macs": net.macs,
        "weights": weights,
        "bytes": size,
        "intensity": net.macs / size,
        "samples": net.samples,
        "dims": dict(net.dims),
        "inputs": inputs,
        "outputs": outputs,
        "operators": {name: asdict(use) for name, use in by_work},
        "host": [asdict(node) for node in net.host_nodes],
        "notes": list(net.notes),
    }
