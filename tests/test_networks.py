"""Real networks: their values on fp32 designs, and their cycles on `edge`."""

from pathlib import Path

import onnx
import pytest

import codesign as cd

pytestmark = pytest.mark.filterwarnings("ignore::codesign.CodesignWarning")
SHARED = Path(__file__).parents[2] / "shared" / "models" / "onnx"
EDGE = cd.load_arch("edge")
FP32 = EDGE.replace({"matrix.dtype": "fp32"})
LIGHT = {
    "resnet50": 4_089_184_256,
    "densenet121": 2_834_161_664,
    "inception_v1": 1_431_556_352,
    "inception_v2": 2_018_851_840,
    "shufflenet": 124_664_528,
    "squeezenet": 349_151_936,
    "vgg19": 19_632_062_464,
    "bvlc_alexnet": 654_560_384,
    "zfnet512": 1_481_727_008,
}
FILES = {
    "zigzag_resnet18": 1_814_073_344,
    "zigzag_mobilenetv2": 300_774_272,
    "zigzag_mobilenetv2_fp32_inferred": 300_774_272,
    "zigzag_tiny_resnet8": 12_501_632,
    "zigzag_tiny_mobilenet_v1": 7_489_664,
    "ort_mnist": 786_560,
}


def shared(name):
    if not SHARED.is_dir():
        pytest.skip("the shared models are not beside the checkout")
    return cd.load_workload(SHARED / f"{name}.onnx")


def minilm():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return cd.load_workload(path, dims={"batch_size": 1, "sequence_length": 128})


def simulated(net, arch=EDGE, macs=None):
    result = cd.simulate(cd.compile(net, arch))
    assert result.bound_cycles <= result.cycles == result.layers["cycles"].sum()
    assert cd.estimate(net, arch).cycles == pytest.approx(result.cycles, rel=0.1)
    assert macs is None or result.macs == result.layers["macs"].sum() == macs
    return result


@pytest.mark.parametrize("name", LIGHT)
def test_the_onnx_wheel_models_simulate(name):
    path = Path(onnx.__file__).parent / "backend/test/data/light" / f"light_{name}.onnx"
    simulated(cd.load_workload(path), macs=LIGHT[name])


@pytest.mark.parametrize("name", FILES)
def test_the_shared_models_simulate(name):
    simulated(shared(name), macs=FILES[name])


@pytest.mark.parametrize("name", ["zigzag_tiny_resnet8", "zigzag_tiny_mobilenet_v1", "ort_mnist"])
@pytest.mark.parametrize("size_kb", [16, 1024])
def test_the_shared_models_give_onnxruntimes_values(name, size_kb):
    assert cd.verify(shared(name), FP32.replace({"scratchpad.size_kb": size_kb})).quantization_error <= 1e-4


@pytest.mark.slow
def test_minilm_with_its_real_weights():
    net = minilm()
    simulated(net, macs=1_434_451_968)
    assert cd.verify(net, FP32).quantization_error <= 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_bundled_networks_with_seeded_weights(name):
    check = cd.verify(cd.load_workload(name), FP32)
    assert check.quantization_error <= 1e-4
    assert any("weights" in note for note in check.notes)


@pytest.mark.parametrize(
    "name, keys, most",
    [
        ("resnet50", {}, 4_700_000),
        ("bert_base", {}, 12_000_000),
        ("mobilenet_v2", {}, 1_100_000),
        ("resnet18", {"scratchpad.size_kb": 2048, "dma.bandwidth_gb_s": 8}, 2_800_000),
    ],
)
def test_cycles_on_edge(name, keys, most):
    assert simulated(cd.load_workload(name), EDGE.replace(keys)).cycles <= most


def test_decoding_keeps_the_dram_busy_and_its_cache_in_place():
    result = simulated(cd.load_workload("smollm2_135m", dims={"sequence": 1, "past": 1024}))
    assert result.cycles <= 1.10 * result.bound_cycles
    cache = 30 * 2 * 3 * 1024 * 64
    assert result.layers["dram_write_bytes"].sum() < cache / 20


def test_attention_scores_stay_on_chip():
    result = simulated(cd.load_workload("attention", dims={"heads": 12, "sequence": 2048, "head_size": 64}))
    assert result.dram_bytes <= 2 * 4 * 12 * 2048 * 64


def test_four_cores_share_a_batch():
    net = cd.load_workload("resnet50", dims={"batch": 8})
    four = simulated(net, EDGE.replace({"cores": 4, "dma.bandwidth_gb_s": 64}))
    assert four.throughput_per_s >= 3.4 * simulated(net).throughput_per_s


@pytest.mark.parametrize(
    "key, less", [("matrix.rows", 16), ("scratchpad.size_kb", 128), ("dma.bandwidth_gb_s", 4), ("vector.slots", 1)]
)
def test_each_resource_costs_area_and_buys_time(key, less):
    net = cd.load_workload("mobilenet_v2")
    smaller, plain = simulated(net, EDGE.replace({key: less})), simulated(net)
    assert smaller.area_mm2 < plain.area_mm2
    assert smaller.cycles > 1.05 * plain.cycles


@pytest.mark.parametrize(
    "name, design, key",
    [
        ("gpt2", (128, 32, "ws", 512, 768, 8, 5), "scratchpad.size_kb"),  # early keys and values must not fill it
        ("smollm2_135m", (128, 16, "is", 1024, 256, 4, 7), "matrix.accumulator_rows"),  # nor a residual that waits
        ("vit_base", (16, 128, "ws", 256, 1152, 8, 5), "vector.registers"),  # loads stall while a tile is finished
    ],
)
def test_more_does_not_hurt_where_the_plan_must_look_ahead(name, design, key):
    keys = ("matrix.rows", "matrix.cols", "matrix.dataflow", "matrix.accumulator_rows", "scratchpad.size_kb")
    arch = EDGE.replace(dict(zip((*keys, "dma.bandwidth_gb_s", "vector.slots"), design, strict=True)))
    net, arch = cd.load_workload(name), arch.replace({"vector.registers": 16})
    assert simulated(net, arch.replace({key: 2 * arch.get(key)})).cycles <= 1.02 * simulated(net, arch).cycles
