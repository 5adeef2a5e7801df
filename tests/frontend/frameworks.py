"""What the tests of the TFLite, PyTorch and StableHLO readers share."""

import warnings
from pathlib import Path

import numpy as np
import pytest

from codesign.errors import CodesignWarning
from codesign.frontend import load_workload
from codesign.ir.evaluate import evaluate

MODELS = Path(__file__).resolve().parents[3] / "shared" / "models"
needs_models = pytest.mark.skipif(not MODELS.is_dir(), reason="../shared is absent")


def load(model, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CodesignWarning)
        return load_workload(model, **options)


def assert_same(actual, expected, tolerance=2e-5):
    """Outputs by name, or in order."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        expected = expected.values()
    for (name, got), want in zip(actual.items(), expected, strict=True):
        want = np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        got, want = got.astype(float), want.astype(float)
        largest = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest, err_msg=name)


def assert_like_its_runtime(net, inputs=None, tolerance=2e-5):
    inputs = net.sample_inputs() if inputs is None else inputs
    assert_same(evaluate(net.graph, inputs), net.reference(inputs), tolerance)


def compiled_outputs(net, inputs):
    import codesign as cd

    return cd.run(cd.compile(net, cd.load_arch("edge").replace({"matrix.dtype": "fp32"})), inputs)
