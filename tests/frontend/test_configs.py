"""Networks from Hugging Face configs, the bundled ones among them."""

import contextlib
import json
import random
import subprocess
import sys

import numpy as np
import pytest

from codesign.errors import CodesignError
from codesign.frontend import bundled_workloads
from codesign.frontend.configs import FAMILIES
from codesign.ir import ops
from codesign.ir.evaluate import evaluate
from tests.frontend.onnx_models import assert_matches_runtime, load

MACS = {
    "resnet18": 1_814_073_344,
    "resnet50": 4_089_184_256,
    "mobilenet_v2": 300_774_272,
    "bert_base": 11_173_625_856,
    "vit_base": 17_563_828_224,
    "gpt2": 16_114_089_984,
    "smollm2_135m": 17_779_654_656,
    "llama3_8b": 964_891_246_592,
    "matmul": 512**3,
    "conv": 54 * 54 * 64 * 64 * 9,
    "attention": 2 * 12 * 128 * 128 * 64,
    "softmax": 0,
    "layernorm": 0,
}
TINY = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "image_size": 32,
    "depths": [1, 2],
    "hidden_sizes": [16, 32],
}
DECODERS = ["gpt2", "llama", "qwen2", "qwen3"]


@pytest.mark.parametrize("bundled", bundled_workloads(), ids=lambda bundled: bundled.name)
def test_bundled(bundled):
    net = load(bundled.name)
    assert (net.name, net.macs, net.dims, net.notes) == (bundled.name, MACS[bundled.name], bundled.dims, ())
    assert sum(node.macs for node in net.graph.nodes) == net.macs
    assert all(node.sources for node in net.graph.nodes if node.inputs)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_onnxruntime(family):
    assert_matches_runtime(load({**TINY, "model_type": family}), tolerance=2e-5)


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2"])
def test_seeded_weights_let_the_input_through_a_deep_network(name):
    net = load(name, {"height": 64, "width": 64})
    first = assert_matches_runtime(net)["logits"]
    second = evaluate(net.graph, net.sample_inputs(1), net.seed_missing(0))["logits"]
    assert 0.1 < np.abs(first).max() < 100
    assert np.abs(first - second).max() > 0.01 * np.abs(first).max()


@pytest.mark.parametrize("family", DECODERS)
def test_decoding_from_a_cache_continues_the_prefill(family):
    config = {**TINY, "model_type": family, "head_dim": 16}
    whole, start, step = (load(config, {"batch": 2, "sequence": s, "past": p}) for s, p in ((7, 0), (5, 0), (2, 5)))
    weights, ids = whole.seed_missing(), whole.sample_inputs()["input_ids"]
    cache = evaluate(start.graph, {"input_ids": ids[:, :5]}, weights)
    inputs = {name.replace("present", "past_key_values"): x for name, x in cache.items() if name != "logits"}
    continued = assert_matches_runtime(step, inputs | {"input_ids": ids[:, 5:]})
    expected = evaluate(whole.graph, {"input_ids": ids}, weights)
    np.testing.assert_allclose(continued["logits"], expected["logits"][:, 5:], atol=1e-4)


def test_grouped_queries_copy_no_keys_and_the_causal_mask_is_no_table():
    nodes = load({**TINY, "model_type": "llama"}, {"sequence": 70}).graph.nodes
    assert not any(isinstance(node.op, ops.Broadcast) for node in nodes)
    assert not any(isinstance(node.op, ops.Constant) and node.shape[-2:] == (70, 70) for node in nodes)


@pytest.mark.parametrize(("tokens", "touched"), [(1, 2), (3, 4), (8, 4)])
def test_only_active_experts_count_and_only_touched_ones_are_read(tokens, touched):
    dense, sparse = (load({**TINY, "model_type": family}, {"sequence": tokens}) for family in ("llama", "mixtral"))
    expert, router = 3 * 32 * 48, 32 * 4
    assert sparse.macs - dense.macs == 2 * tokens * (expert + router)
    assert sum(w.size for name, w in sparse.seed_missing().items() if w.ndim == 3) == 2 * touched * expert
    assert_matches_runtime(sparse)


def test_a_folder_is_read_by_its_config(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({**TINY, "model_type": "bert"}), encoding="utf-16")
    assert load(tmp_path).name == tmp_path.name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"model_type": "t5"}', "'t5' is not supported.*llama"),
        ('{"model_type": "llama"}', "hidden_size: this key is missing"),
        ('{"model_type": "bert",\n oops}', r"config\.json:2: this is not JSON"),
        ('{"a": 1, "a": 2}', "'a' is given twice"),
        (json.dumps({**TINY, "model_type": "bert", "num_attention_heads": 5}), "5 does not divide 32"),
        (json.dumps({**TINY, "model_type": "gpt2", "num_hidden_layers": 10**9}), "num_hidden_layers: it is 1000000000"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=range(7),
)
def test_bad_configs(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(CodesignError, match=message):
        load(tmp_path)


def test_odd_values_give_only_codesign_errors():
    rng, loaded = random.Random(0), 0
    odd = [None, 0, -1, 1, 3, 2.5, 1e30, 2**31 - 1, True, "x", [], [1], {}, {"a": 1}, float("nan")]
    keys = [*TINY, "dims", "head_dim", "hidden_act", "rope_theta", "patch_size", "depth_multiplier", "expand_ratio"]
    for _ in range(150):
        config = {**TINY, "num_hidden_layers": 1, "model_type": rng.choice(list(FAMILIES))}
        with contextlib.suppress(CodesignError):
            loaded += bool(load(config | {rng.choice(keys): rng.choice(odd) for _ in range(3)}))
    assert 0 < loaded < 150


@pytest.mark.slow
def test_an_8b_model_is_imported_in_under_500_mb():
    code = (
        "from codesign.frontend import load_workload; load_workload('llama3_8b').recipe(); "
        "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    )
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    assert int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) < 500 * 1024


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repository", "name"),
    [
        ("google-bert/bert-base-uncased", "bert_base"),
        ("openai-community/gpt2", "gpt2"),
        ("google/vit-base-patch16-224", "vit_base"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2_135m"),
        ("microsoft/resnet-50", "resnet50"),
    ],
)
def test_published_configs_give_the_bundled_graphs(repository, name):
    from huggingface_hub import hf_hub_download

    assert str(load(hf_hub_download(repository, "config.json")).graph) == str(load(name).graph)
