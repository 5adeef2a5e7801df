import pytest

from benchmarks import published
from benchmarks.published import MEASUREMENTS

pytestmark = pytest.mark.skipif(not MEASUREMENTS.is_dir(), reason="../shared is absent")


def test_nvdla_areas_within_a_fifth():
    assert [figure.ratio for figure in published.nvdla_areas(MEASUREMENTS)] == pytest.approx([1] * 7, abs=0.2)


def test_arrays_and_srams_of_gemmini_and_tpu_v1_within_a_factor_of_two():
    assert [0.5 <= figure.ratio <= 2 for figure in published.block_areas(MEASUREMENTS)] == [True] * 6
