"""Small ONNX models for tests, and their comparison with onnxruntime."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from codesign.frontend import load_workload
from codesign.ir.evaluate import evaluate

SHARED = Path(__file__).parents[3] / "shared" / "models"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def node(op, inputs, outputs="y", **attributes):
    """Names are parted by spaces, and "-" is an absent one. "ms." marks an operator of com.microsoft."""
    inputs, outputs = (["" if name == "-" else name for name in names.split()] for names in (inputs, outputs))
    if op.startswith("ms."):
        op, attributes["domain"] = op[3:], "com.microsoft"
    return helper.make_node(op, inputs, outputs, **attributes)


def port(name, shape):
    """`shape` may be (dtype, shape)."""
    dtype, shape = shape if isinstance(shape, tuple) and isinstance(shape[0], str) else ("float32", shape)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def graph(nodes, inputs, constants=None, outputs="y"):
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    ports = [port(name, shape) for name, shape in inputs.items()]
    return helper.make_graph(nodes, "test", ports, [onnx.ValueInfoProto(name=name) for name in outputs.split()], stored)


def model(nodes, inputs, constants=None, outputs="y", opset=20, **more):
    opsets = [helper.make_opsetid(*pair) for pair in (("", opset), ("com.microsoft", 1), ("custom", 1))]
    return helper.make_model(graph(nodes, inputs, constants, outputs), opset_imports=opsets, **more)


def load(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_workload(*args, **options)


def assert_matches_runtime(workload, inputs=None, tolerance=1e-5):
    """Each output is within `tolerance` of its largest value. Returns the outputs."""
    inputs, supplied = workload.sample_inputs(0) | (inputs or {}), workload.seed_missing(0)
    actual, expected = evaluate(workload.graph, inputs, supplied), workload.reference(inputs, supplied)
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (value.shape, value.dtype), name
        scale = np.abs(value.astype(float)).max()
        assert scale > 0, f"{name} is all zeros, so the comparison shows little"
        np.testing.assert_allclose(actual[name].astype(float), value, rtol=0, atol=tolerance * scale, err_msg=name)
    return actual
