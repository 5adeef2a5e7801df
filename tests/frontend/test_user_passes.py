import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import codesign as cd
from codesign import graph as g
from codesign.cli import main
from codesign.ir.graph import Port

FP32 = cd.load_arch("edge").replace({"matrix.dtype": "fp32"})
X = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
WEIGHTS = np.random.default_rng(1).normal(size=(64, 64)).astype(np.float32) / 8
FILE = """\
import pathlib
from codesign import graph as g

with pathlib.Path(__file__).with_name("loads.txt").open("a") as log:
    log.write("x")

def transposed(graph):
    def rule(node):
        if not isinstance(node.op, g.MatMul):
            return node
        return g.matmul(node.inputs[0], g.node(g.Transpose((1, 0)), [node.inputs[1]]))
    return g.rewrite(graph, rule)

def broken(graph):
    return 1 / 0
"""
MATMUL = {"model": "matmul", "dims": {"m": 16, "n": 16, "k": 16}}


def dense(weights=WEIGHTS):
    """sigmoid(x @ weights)"""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"], "fc"), helper.make_node("Sigmoid", ["h"], ["y"], "act")]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 64]) for name in "xy")
    graph = helper.make_graph(nodes, "dense", [x], [y], [numpy_helper.from_array(weights, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def load(*passes):
    return cd.load_workload(dense(), {"batch": 4}, passes=passes)


def scaled(factor):
    def rule(node):
        if (weights := g.value(node)) is None:
            return node
        weights *= factor
        return g.constant(weights)

    return lambda graph: g.rewrite(graph, rule)


def as_tanh(graph):
    return g.rewrite_maps(graph, lambda e: g.call("tanh", e.args[0] / 2) / 2 + 0.5 if e.op == "sigmoid" else e)


def test_passes_run_in_order_and_are_simplified():
    net = load(as_tanh, lambda graph: g.rewrite_maps(graph, lambda e: e.args[0] if e.op == "tanh" else e))
    assert "div" not in str(net.graph)
    np.testing.assert_allclose(cd.run(cd.compile(net, FP32), {"x": X})["y"], X @ WEIGHTS / 4 + 0.5, atol=1e-5)
    assert {name for node in net.graph.nodes for name in node.sources} >= {"fc", "act"}


def test_verify_compares_with_the_original_model():
    assert cd.verify(load(as_tanh), FP32).quantization_error < 1e-5
    assert cd.verify(load(scaled(2)), FP32).quantization_error > 0.05


def test_the_fingerprint_follows_what_a_pass_did():
    plain = load()
    assert load(lambda graph: graph).fingerprint == plain.fingerprint
    assert len({net.fingerprint for net in (plain, load(as_tanh), load(scaled(2)), load(scaled(3)))}) == 4
    before = plain.fingerprint
    assert cd.load_workload(plain, passes=[scaled(2)]).fingerprint == load(scaled(2)).fingerprint
    assert plain.fingerprint == before and cd.verify(plain, FP32).ok


def test_a_runtime_applies_the_passes_to_new_shapes():
    y = cd.Runtime(load(scaled(2)), FP32).run({"x": X[:3]})["y"]
    np.testing.assert_allclose(y, 1 / (1 + np.exp(-2 * X[:3] @ WEIGHTS)), atol=1e-5)


def with_output(graph, node):
    return g.Graph(graph.inputs, {"y": Port(node, np.dtype("float32"))})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda graph: None, "returned nothing. Return a Graph"),
        (
            lambda graph: g.Graph(graph.inputs, {"z": graph.outputs["y"]}),
            r"changed the outputs from \['y'\] to \['z'\]",
        ),
        (lambda graph: graph.inputs.clear() or graph, r"changed the inputs from \['x'\] to \[\]"),
        (lambda graph: g.Graph(graph.inputs, {"y": graph.nodes[-1]}), "made output 'y' <Map"),
        (lambda graph: with_output(graph, g.reshape(graph.nodes[-1], [-1])), r"changed output 'y' from float\[4, 64\]"),
        (lambda graph: with_output(graph, g.Node(g.Input("other", (4, 64)))), "reads an input 'other'"),
        (lambda graph: g.rewrite(graph, lambda node: None), "raised TypeError .* Return a Node"),
        (lambda graph: g.rewrite_maps(graph, lambda expr: None), "raised TypeError .* Return an Expr"),
        (lambda graph: g.rewrite_maps(graph, lambda expr: g.call("tan", expr)), "raised .* Did you mean 'tanh'"),
    ],
)
def test_a_bad_result_names_the_pass(body, message):
    def mine(graph):
        return body(graph)

    with pytest.raises(cd.CodesignError, match=f"the pass mine {message}"):
        load(mine)


def test_an_exception_is_chained():
    with pytest.raises(cd.CodesignError, match=r"raised KeyError at .*test_user_passes.py:\d+: 'z'") as caught:
        load(lambda graph: graph.outputs["z"])
    assert isinstance(caught.value.__cause__, KeyError)


def test_load_workload_runs_no_file():
    with pytest.raises(cd.CodesignError, match="Give functions"):
        load("mine.py:transposed")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(FILE)
    (tmp_path / "typo.py").write_text("def f(:\n")
    return tmp_path


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("mine.py", "is not FILE:FUNCTION"),
        ("other.py:f", "other.py: No such file"),
        ("mine.py:transpose", "has no function 'transpose'. Did you mean 'transposed'?"),
        ("typo.py:f", "typo.py could not be loaded: it raised SyntaxError"),
        ("mine.py:broken", "mine.py:15: division by zero"),
    ],
)
def test_a_bad_reference(folder, capsys, reference, message):
    assert main(["evaluate", "softmax", "--pass", str(folder / reference)]) == 2
    assert message in capsys.readouterr().err
    (folder / "s.yaml").write_text(f"space: {{cores: [1]}}\nworkloads:\n- {{model: softmax, passes: '{reference}'}}")
    with pytest.raises(cd.CodesignError, match=r"s\.yaml:3: workloads\[0\]") as caught:
        cd.sweep(folder / "s.yaml", folder / "out")
    assert message in str(caught.value)


def test_only_a_sweep_loads_the_file(folder):
    workloads = [MATMUL | {"passes": ["mine.py:transposed"]}]
    (folder / "s.yaml").write_text(json.dumps({"workloads": workloads, "space": {"matrix.rows": [8, 16]}}))
    study = cd.sweep(folder / "s.yaml", folder / "out", jobs=1, progress=False, report=False)
    assert study.load_workload().fingerprint != cd.load_workload(**MATMUL).fingerprint

    stored = cd.load_study(folder / "out")
    stored.report()
    assert "a stored study runs no code" in " ".join(stored.steps()["note"])
    assert "runs no code" not in " ".join(study.steps()["note"])
    assert (folder / "loads.txt").read_text() == "x"

    assert len(cd.sweep(folder / "out" / "resolved.yaml", folder / "out", progress=False, report=False).trials) == 2
    (folder / "mine.py").write_text("def transposed(graph):\n    return graph\n")
    with pytest.raises(cd.CodesignError, match="workload matmul changed"):
        cd.sweep(folder / "s.yaml", folder / "out", progress=False, report=False)


def test_a_study_from_python_takes_functions_at_every_batch(tmp_path):
    study = {"workloads": [{"model": dense(), "passes": [as_tanh]}], "space": {"batch": [1, 8]}}
    swept = cd.sweep(study, tmp_path, jobs=1, progress=False, report=False)
    for batch, cycles in zip(swept.trials["batch"], swept.trials["cycles"], strict=True):
        nets = [cd.load_workload(dense(), {"batch": batch}, passes=passes) for passes in ([as_tanh], [])]
        rewritten, plain = (cd.simulate(cd.compile(net, cd.load_arch())).cycles for net in nets)
        assert cycles == pytest.approx(rewritten) and rewritten != plain
