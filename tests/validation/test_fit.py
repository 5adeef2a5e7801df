import numpy as np
import pytest

from codesign.arch import load_arch
from codesign.errors import CodesignError
from codesign.validation.fit import fit, fit_keys

EDGE = load_arch("edge")
BYTES = np.geomspace(100, 1e7, 12)


def transfer_cycles(arch):
    return arch.dram_latency_cycles + BYTES / min(arch.dram_bytes_per_cycle, arch.scratchpad_bytes_per_cycle)


def error_against(truth):
    return lambda arch: np.abs(transfer_cycles(arch) / transfer_cycles(truth) - 1).mean()


@pytest.mark.parametrize("start", [{}, {"dma.efficiency": 0.01, "dma.latency_ns": 0}, {"dma.latency_ns": 1e5}])
def test_hidden_values_are_found_from_any_start(start):
    truth = EDGE.replace({"dma.efficiency": 0.37, "dma.latency_ns": 740})
    fitted = fit(EDGE.replace(start), ["dma.efficiency", "dma.latency_ns"], error_against(truth))
    assert (fitted.dma.efficiency, fitted.dma.latency_ns) == pytest.approx((0.37, 740), rel=0.03)


def test_a_null_is_fitted_as_a_whole_number():
    truth = EDGE.replace({"scratchpad.bytes_per_cycle": 11})
    assert fit(EDGE, ["scratchpad.bytes_per_cycle"], error_against(truth)) == truth


def test_a_key_with_no_effect_keeps_its_value():
    fitted = fit(EDGE, ["issue_cycles", "dma.efficiency"], error_against(EDGE.replace({"dma.efficiency": 0.5})))
    assert fitted == EDGE.replace({"dma.efficiency": 0.5})


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("dma.eficiency", "Did you mean 'dma.efficiency'"),
        ("matrix.overlap", "is no number"),
        ("matrix.dataflow", "is no number"),
        ("node_nm", "do not depend on it"),
    ],
)
def test_keys_that_cannot_be_fitted(key, message):
    with pytest.raises(CodesignError, match=message):
        fit_keys(EDGE, [key])
