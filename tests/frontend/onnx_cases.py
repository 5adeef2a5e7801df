"""The operator cases of the ONNX standard, as workloads."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from codesign.errors import CodesignError
from codesign.frontend import load_workload

# Their expected values come from one particular random generator.
RANDOM = ("bernoulli", "training_dropout")
# Its input is -1 in fp32; the workload says that doubles are computed in fp32.
NEEDS_DOUBLES = ("log1p_near_negative_one_float64",)


@cache
def cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [
            case for case in collect_testcases(None) if not any(word in case.name for word in RANDOM + NEEDS_DOUBLES)
        ]


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def load_case(case):
    """The workload, its inputs and its expected outputs. Inputs that decide shapes or branches are fixed."""
    given, expected = case.data_sets[0]
    inputs = {port.name: _array(value) for port, value in zip(case.model.graph.input, given, strict=False)}
    wanted = {}
    for port, value in zip(case.model.graph.output, expected, strict=True):
        is_list = isinstance(value, list)
        wanted |= {f"{port.name}.{i}": x for i, x in enumerate(value)} if is_list else {port.name: _array(value)}
    arrays = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
    fixed = {}
    while True:
        dims = {
            d.dim_param or f"{port.name}:{axis}": n
            for port in case.model.graph.input
            if port.name in arrays and port.name not in fixed
            for axis, (d, n) in enumerate(zip(port.type.tensor_type.shape.dim, arrays[port.name].shape, strict=False))
            if not d.HasField("dim_value")
        }
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                workload = load_workload(case.model, dims, values=fixed)
            return workload, {name: inputs[name] for name in workload.graph.inputs}, wanted
        except CodesignError as error:
            asked = " ".join(line for line in str(error).splitlines() if "needs the value" in line)
            more = {name: x for name, x in arrays.items() if repr(name) in asked and name not in fixed}
            if not more:
                raise
            fixed |= more


def mismatch(case, outputs, wanted):
    """What is wrong with `outputs`, if anything. Narrow floats are computed in fp32, so they may differ by rounding."""
    for name, expected in wanted.items():
        if expected is None or expected.size == 0:
            continue
        actual = outputs[name]
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return f"{name} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        rtol = {"float16": 4e-3, "bfloat16": 3e-2}.get(expected.dtype.name, case.rtol)
        actual, expected = actual.astype(float), expected.astype(float)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if "float" not in outputs[name].dtype.name:
            rtol = scale = 0
        if not np.allclose(actual, expected, rtol, max(1e-6, 1e-3 * rtol * scale), equal_nan=True):
            return f"{name} is {actual.ravel()[:6]}, not {expected.ravel()[:6]}"
    return None
