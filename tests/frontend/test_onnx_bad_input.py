"""Damaged, hostile and unsupported models get a CodesignError that says where and what to do."""

import contextlib
import random

import numpy as np
import onnx
import pytest
from onnx import helper

from codesign.errors import CodesignError
from codesign.ir import ops
from codesign.ir.evaluate import evaluate
from tests.frontend.onnx_models import assert_matches_runtime, graph, load, model, node, noise, port


def dense():
    return model([node("MatMul", "x w", "t"), node("Relu", "t")], {"x": [2, 80]}, {"w": noise(80, 80)})


@pytest.fixture
def external(tmp_path):
    (tmp_path / "folder").mkdir()
    path = tmp_path / "folder" / "net.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights.bin")
    return path


def test_external_data_from_another_folder(external, monkeypatch):
    monkeypatch.chdir(external.parent.parent)
    net = load("folder/net.onnx")
    monkeypatch.chdir("/")
    x = noise(2, 80)
    np.testing.assert_allclose(assert_matches_runtime(net, {"x": x})["y"], np.maximum(x @ noise(80, 80), 0), atol=1e-5)


def test_absent_external_data_is_named_only_when_values_are_needed(external):
    (external.parent / "weights.bin").unlink()
    net = load(external)
    assert net.macs == 12800
    with pytest.raises(CodesignError, match=r"weights\.bin.*is missing"):
        evaluate(net.graph, net.sample_inputs())
    assert_matches_runtime(net)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_cannot_leave_the_folder(external, way):
    outside = (external.parent / "weights.bin").rename(external.parent.parent / "outside.bin")
    source = onnx.load(external, load_external_data=False)
    if way == "link":
        (external.parent / "weights.bin").symlink_to(outside)
    else:
        source.graph.initializer[0].external_data[0].value = "../outside.bin" if way == "relative" else str(outside)
    external.write_bytes(source.SerializeToString())
    with pytest.raises(CodesignError, match="outside the model's folder"):
        load(external)


def test_a_model_and_its_data_may_both_be_links_into_one_store(external, tmp_path):
    for name in ("net.onnx", "weights.bin"):
        (tmp_path / name).symlink_to((external.parent / name).rename(external.parent / f"blob-{name}"))
    assert not load(tmp_path / "net.onnx").seed_missing()


def test_weights_without_data_and_weights_as_inputs_are_missing():
    hollow = dense()
    hollow.graph.initializer[0].ClearField("raw_data")
    nodes = [node("MatMul", "x w0", "t"), node("Gemm", "t w bias")]
    bare = model(nodes, {"x": [2, 8], "w0": [8, 8], "w": [8, 4], "bias": [4]})
    for source, names in ((hollow, {"w"}), (bare, {"w0", "w", "bias"})):
        net = load(source)
        assert (set(net.seed_missing()), list(net.graph.inputs)) == (names, ["x"])
        assert_matches_runtime(net)


def test_shapes_that_went_missing_with_the_weights_are_worked_out():
    nodes = [node("Resize", "x - scales", "big"), node("Reshape", "big rows", "a"), node("Reshape", "x flat", "b")]
    constants = {"scales": np.float32([1, 1, 2, 2]), "rows": [0, 2, -1], "flat": [0, -1]}
    source = model(nodes, {"x": ["N", 2, 3, 3]}, constants, "a b")
    for tensor in source.graph.initializer:
        tensor.ClearField("raw_data")
    with pytest.raises(CodesignError, match="needs the value of 'scales'"):
        load(source)
    source.graph.value_info.append(port("big", ["N", 2, 6, 6]))
    source.graph.output[0].CopyFrom(port("a", ["N", 2, 36]))
    net = load(source, {"batch": 5})
    assert [y.shape for y in assert_matches_runtime(net).values()] == [(5, 2, 36), (5, 18)]
    assert "'flat' is missing" in net.notes[0]


@pytest.mark.parametrize("keep", [0, 2, 40, 1000, -7])
def test_truncated_file(tmp_path, keep):
    (path := tmp_path / "cut.onnx").write_bytes(dense().SerializeToString()[:keep])
    with pytest.raises(CodesignError, match=r"cut\.onnx: .*cut short.*again"):
        load(path)


def test_all_unsupported_nodes_are_listed_at_once():
    nodes = [
        node("Mystery", "x", "a", domain="custom", name="first"),
        node("Relu", "a", "b"),
        node("TopK", "b k", "y i", name="second"),
        node("Det", "x", "unused"),
    ]
    with pytest.raises(CodesignError, match=r"(?s)2 of.*first \(custom.Mystery\).*second \(TopK\).*host_ops"):
        load(model(nodes, {"x": [4, 4]}, {"k": [2]}))


def test_an_unknown_attribute_is_not_ignored():
    with pytest.raises(CodesignError, match="attribute 'novel' is not supported"):
        load(model([node("ms.Gelu", "x", novel=1)], {"x": [4]}))


def test_host_nodes_run_in_onnxruntime_and_are_reported():
    nodes = [node("Exp", "x", "a"), node("TopK", "a k", "top i"), node("Neg", "top")]
    net = load(model(nodes, {"x": [2, 9]}, {"k": [3]}, "y i"), host_ops="exclude")
    assert [(n.name, n.operator) for n in net.host_nodes] == [("top", "TopK")]
    assert "top (TopK)" in net.notes[0]
    assert_matches_runtime(net)


def test_what_follows_a_ragged_result_stays_on_the_host():
    nodes = [node("Relu", "x", "a"), node("NonZero", "a", "where"), node("Transpose", "where")]
    net = load(model(nodes, {"x": [3, 4]}), host_ops="exclude")
    (host,) = (n for n in net.graph.nodes if isinstance(n.op, ops.Host))
    assert (host.op.ragged, host.sources, len(net.host_nodes)) == (True, ("where", "y"), 2)
    assert_matches_runtime(net)


def test_host_operators_on_constants_are_folded():
    nodes = [node("NonZero", "mask", "where"), node("Gather", "x where")]
    net = load(model(nodes, {"x": [4]}, {"mask": [True, False, True, True]}))
    assert assert_matches_runtime(net)["y"].shape == (1, 3)


def loop(count, inner):
    ports = {"i": ("int64", []), "go": ("bool", []), "h": [2]}
    return node("Loop", f"{count} - h", "out", body=graph([inner], ports, outputs="go out"))


def doubling_functions():
    opsets = [helper.make_opsetid("", 20)]
    bodies = [[node(f"f{i}", *pair, domain="custom") for pair in ("ac", "cb")] for i in range(1, 26)]
    bodies.append([node("Neg", "a", "b")])
    return [helper.make_function("custom", f"f{i}", ["a"], ["b"], body, opsets) for i, body in enumerate(bodies)]


@pytest.mark.parametrize(
    ("nodes", "constants", "functions", "what"),
    [
        ([loop("n", node("Neg", "h", "out"))], {"n": 10**9}, [], "steps of a loop"),
        ([loop("n", loop("n", node("Neg", "h", "out")))], {"n": 600}, [], "number of nodes"),
        ([node("f0", "h", "out", domain="custom")], {}, doubling_functions(), "number of nodes"),
        ([node("Expand", "h n", "out")], {"n": [2**30, 2**30, 2]}, [], "elements of a tensor"),
        (
            [node("Range", "a n a", "r"), node("ReduceMax", "r", "s"), node("Reshape", "h s", "out")],
            {"a": 1, "n": 2**30},
            [],
            "constant to compute",
        ),
    ],
)
def test_limits(nodes, constants, functions, what):
    with pytest.raises(CodesignError, match=f"{what} would be .* the limit is"):
        load(model(nodes, {"h": [2]}, constants, "out", functions=functions))


def varied():
    nodes = [
        node("Conv", "x w", "a", pads=[1] * 4, strides=[2, 2]),
        node("MaxPool", "a", "b", kernel_shape=[2, 2], auto_pad="SAME_UPPER"),
        node("Resize", "b - scales", "c", mode="linear"),
        node("Shape", "c", "shape", end=2),
        node("Concat", "shape rest", "target", axis=0),
        node("Reshape", "c target", "d"),
        node("Slice", "d one rest one", "e"),
        node("Einsum", "e e", "f", equation="bik,bjk->bij"),
        node("Pad", "f pads", "g", mode="reflect"),
        node("Softmax", "g"),
    ]
    constants = {
        "w": noise(4, 1, 1, 2),
        "scales": np.float32([1, 1, 2, 2]),
        "rest": [-1],
        "one": [1],
        "pads": [0, 1, 1] * 2,
    }
    return model(nodes, {"x": ["N", 1, 6, 6]}, constants)


@pytest.mark.parametrize("rounds", [400, pytest.param(3000, marks=pytest.mark.slow)])
def test_damaged_files_give_only_codesign_errors(tmp_path, rounds):
    assert_matches_runtime(load(varied()))
    original, rng, path, loaded = varied().SerializeToString(), random.Random(rounds), tmp_path / "damaged.onnx", 0
    for _ in range(rounds):
        content = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(len(content))] = rng.choice([0, 1, 2, 3, 127, 255, rng.randrange(256)])
        path.write_bytes(content)
        with contextlib.suppress(CodesignError):
            loaded += bool(load(path).fingerprint)
    assert 0 < loaded < rounds
