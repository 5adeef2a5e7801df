"""The command that says what a model is, before any design is chosen."""

from dataclasses import asdict

from codesign.cli.options import Dims, Json, Model, Values, model_options
from codesign.cli.terminal import figure, say, say_json, say_table, scaled


def inspect(model: Model, dims: Dims = None, values: Values = None, json: Json = False) -> None:
    """Show a model's inputs, operators, MACs and size."""
    options = model_options(dims, values)

    from codesign.frontend.inspection import inspect_model

    facts = inspect_model(model, **options)
    if json:
        derived = {"least_traffic": facts.least_traffic, "arithmetic_intensity": facts.arithmetic_intensity}
        say_json(asdict(facts) | derived)
        return
    say(facts.name)
    rows = [
        ("MACs", f"{facts.macs:,}"),
        (
            "weights",
            f"{facts.weights:,}" + ("" if facts.weights_present else ", not all with values (timing needs none)"),
        ),
        ("least traffic", f"{scaled(facts.least_traffic, 'B')} of inputs, weights and outputs, at int8"),
        ("intensity", f"{figure(facts.arithmetic_intensity)} MACs a byte of that"),
        ("samples", facts.samples),
        ("dimensions", " ".join(f"{name}={size}" for name, size in facts.dims.items()) or "all fixed"),
    ]
    say_table(rows, "<<")
    for title, tensors in (("Inputs", facts.inputs), ("Outputs", facts.outputs)):
        say(f"\n{title}")
        say_table(((each.name, each.dtype, list(each.shape)) for each in tensors), "<<<")
    say("\nOperators")
    uses = [(name, use.nodes, f"{use.macs:,}") for name, use in facts.operators.items()]
    say_table([("", "nodes", "MACs"), *uses], "<>>")
    if facts.host_nodes:
        say("\nThe accelerator cannot run these. With --host-ops exclude, they go to the host")
        say_table(((node.name, node.operator, node.reason) for node in facts.host_nodes), "<<<")
