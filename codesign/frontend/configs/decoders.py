"""Transformer decoders with their output head and KV cache: GPT-2, and the Llama family with or without experts."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from codesign.frontend import limits
from codesign.frontend.configs.config import ACTIVATIONS, MOST_LAYERS, Config
from codesign.frontend.configs.encoders import positions
from codesign.frontend.configs.writer import Writer


class _Decoder:
    def __init__(self, w: Writer, config: Config) -> None:
        self.w, self.config = w, config
        self.batch, self.sequence, self.past = config.dims(batch=1, sequence=128, past=0)
        self.width, self.vocabulary = config.whole("hidden_size n_embd"), config.whole("vocab_size")
        self.layers = config.whole("num_hidden_layers n_layer", most=MOST_LAYERS)
        self.caches: list[str] = []

    def embed(self) -> str:
        ids = self.w.input("input_ids", (self.batch, self.sequence), integers=True)
        return self.w.op("Gather", "words", self.w.weight("words.weight", self.vocabulary, self.width), ids)

    def attend(self, layer: int, q: str, k: str, v: str, kv_heads: int, head_size: int, mask: str = "") -> str:
        w, name = self.w, f"layer{layer}.attention"
        present = [f"present.{layer}.{part}" for part in ("key", "value")]
        self.caches += present
        shape = (self.batch, kv_heads, self.past, head_size)
        past = [f"past_key_values.{layer}.{part}" for part in ("key", "value")]
        for cache in past:
            (w.input if self.past else w.declare)(cache, shape)
        if self.past:
            return w.join_heads(name, w.op("Attention", name, q, k, v, mask, *past, outputs=present, is_causal=1))
        k, v = (w.op("Identity", cache, x) for cache, x in zip(present, (k, v), strict=True))
        return w.join_heads(name, w.op("Attention", name, q, k, v, mask, is_causal=1))

    def finish(self, x: str, tied: bool) -> None:
        w = self.w
        if self.config.flag("tie_word_embeddings", tied):
            x = w.op("MatMul", "head", x, w.op("Transpose", "head.weight", "words.weight"))
        else:
            x = w.linear("head", x, self.width, self.vocabulary, bias=False)
        w.output(x, "logits")
        for cache in self.caches:
            w.output(cache)


def gpt2(w: Writer, config: Config) -> None:
    d = _Decoder(w, config)
    width, heads = d.width, config.divided("n_head num_attention_heads", d.width)
    inner, eps = config.whole("n_inner", 4 * width), config.number("layer_norm_epsilon", 1e-5)
    act = config.choice("activation_function", "gelu_new", ACTIVATIONS)
    x = w.op("Add", "add_positions", d.embed(), positions(w, config, "n_positions", 1024, d.past, d.sequence, width))
    for layer in range(d.layers):
        name = f"layer{layer}.attention"
        y = w.layer_norm(f"{name}.norm", x, width, eps)
        q, k, v = (
            w.split_heads(f"{name}.{part}", w.linear(f"{name}.{part}", y, width, width), heads)
            for part in ("query", "key", "value")
        )
        y = w.linear(f"{name}.output", d.attend(layer, q, k, v, heads, width // heads), width, width)
        x = w.op("Add", f"{name}.residual", y, x)
        name = f"layer{layer}.mlp"
        y = w.linear(f"{name}.up", w.layer_norm(f"{name}.norm", x, width, eps), width, inner)
        y = w.linear(f"{name}.down", w.activation(f"{name}.{act}", y, act), inner, width)
        x = w.op("Add", f"{name}.residual", y, x)
    d.finish(w.layer_norm("norm", x, width, eps), tied=True)


def llama(w: Writer, config: Config) -> None:
    d, family = _Decoder(w, config), config.data["model_type"]
    width, heads = d.width, config.whole("num_attention_heads")
    kv_heads = config.divided("num_key_value_heads", heads, heads)
    head_size = config.whole("head_dim", width // heads, least=2, most=1 << 16)
    eps, biased = config.number("rms_norm_eps", 1e-6), config.flag("attention_bias", False)
    cos, sin = _rotation(d, head_size)
    window = (
        config.whole("sliding_window", 0, least=0) if config.flag("use_sliding_window", "qwen" not in family) else 0
    )
    if 0 < window < d.past + d.sequence:
        w.notes.append(f"attention covers all {d.past + d.sequence} positions, not a sliding window of {window}.")
    x = d.embed()
    for layer in range(d.layers):
        name = f"layer{layer}.attention"
        y = w.rms_norm(f"{name}.norm", x, width, eps)
        parts: list[str] = []
        for part, count in ((f"{name}.query", heads), (f"{name}.key", kv_heads), (f"{name}.value", kv_heads)):
            z = w.split_heads(part, w.linear(part, y, width, count * head_size, biased or "qwen2" in family), count)
            if len(parts) < 2:
                z = w.rms_norm(f"{part}.norm", z, head_size, eps) if "qwen3" in family else z
                z = w.op("RotaryEmbedding", f"{part}.rotary", z, cos, sin)
            parts.append(z)
        y = d.attend(layer, parts[0], parts[1], parts[2], kv_heads, head_size)
        x = w.op("Add", f"{name}.residual", w.linear(f"{name}.output", y, heads * head_size, width, biased), x)
        name = f"layer{layer}.mlp"
        y = w.rms_norm(f"{name}.norm", x, width, eps)
        y = (
            _experts(d, name, y)
            if _has_experts(config, layer)
            else _gated(d, name, y, config.whole("intermediate_size"))
        )
        x = w.op("Add", f"{name}.residual", y, x)
    d.finish(w.rms_norm("norm", x, width, eps), tied=False)


def _rotation(d: _Decoder, head_size: int) -> list[str]:
    """Cosines and sines for the positions of this step. `rope_scaling` would change their values, and no cost."""
    w, half = d.w, head_size // 2
    if head_size % 2:
        raise d.config.error("head_dim", f"it is {head_size}, and rotary positions need pairs. Give an even size.")
    steps = w.op("Range", "rotary.positions", *map(w.constant, (d.past, d.past + d.sequence, 1)))
    steps = w.reshape("rotary.column", w.op("Cast", "rotary.steps", steps, to=TensorProto.FLOAT), 1, -1, 1)
    rates = w.constant(d.config.number("rope_theta", 10000.0) ** (-np.arange(half) / half))
    angles = w.op("Expand", "rotary.angles", w.op("Mul", "rotary.turns", steps, rates), w.constant([d.batch, 1, 1]))
    return [w.op(function, f"rotary.{function.lower()}", angles) for function in ("Cos", "Sin")]


def _gated(d: _Decoder, name: str, x: str, inner: int, experts: int = 0) -> str:
    """The gated MLP; or that of several experts at once, each on its own rows of x[experts, rows, width]."""
    w, act = d.w, d.config.choice("hidden_act", "silu", ACTIVATIONS)

    def linear(part: str, x: str, inputs: int, outputs: int) -> str:
        if experts:
            return w.op("MatMul", f"{name}.{part}", x, w.weight(f"{name}.{part}.weight", experts, inputs, outputs))
        return w.linear(f"{name}.{part}", x, inputs, outputs, d.config.flag("mlp_bias", False))

    gate = w.activation(f"{name}.{act}", linear("gate", x, d.width, inner), act)
    return linear("down", w.op("Mul", f"{name}.gated", gate, linear("up", x, d.width, inner)), inner, d.width)


def _has_experts(config: Config, layer: int) -> bool:
    if config.data["model_type"] not in ("mixtral", "qwen2_moe", "qwen3_moe"):
        return False
    sparse = (layer + 1) % config.whole("decoder_sparse_step", 1) == 0
    return sparse and layer not in config.wholes("mlp_only_layers", [], least=0)


def _experts(d: _Decoder, name: str, x: str) -> str:
    """Which experts a token takes depends on weights that a config lacks, so tokens are dealt out evenly."""
    w, config = d.w, d.config
    count = config.whole("num_local_experts num_experts")
    active = config.whole("num_experts_per_tok", most=count)
    tokens = d.batch * d.sequence
    slots, used = tokens * active, min(count, tokens * active)
    limits.check("the tokens dealt to experts", slots, limits.FOLDED_ELEMENTS >> 4)
    note = (
        f"tokens are dealt evenly to {used} of the {count} experts of a layer; choosing the top {active} is not timed."
    )
    w.notes += [note] * (note not in w.notes)
    x = w.reshape(f"{name}.tokens", x, tokens, d.width)
    shares = w.op("Softmax", f"{name}.shares", w.linear(f"{name}.router", x, d.width, count, bias=False))
    gates = w.op("Transpose", f"{name}.gates", w.rows(f"{name}.chosen", shares, 0, active, axis=1))
    results, start = [], 0
    each, fuller = divmod(slots, used)
    for part, experts, rows in ((f"{name}.fuller", fuller, each + 1), (f"{name}.experts", used - fuller, each)):
        if experts:
            dealt = (start + np.arange(experts * rows).reshape(experts, rows)) % tokens
            y = w.op("Gather", f"{part}.dispatch", x, w.constant(dealt))
            y = _gated(d, part, y, config.whole("moe_intermediate_size intermediate_size"), experts)
            results.append(w.reshape(f"{part}.rows", y, -1, d.width))
            start += experts * rows
    y = w.reshape(f"{name}.by_token", w.op("Concat", f"{name}.results", *results, axis=0), active, tokens, d.width)
    y = w.op("Mul", f"{name}.weighted", y, w.reshape(f"{name}.gate_column", gates, active, tokens, 1))
    y = w.op("ReduceSum", f"{name}.combine", y, w.constant([0]), keepdims=0)
    if inner := config.whole("shared_expert_intermediate_size", 0, least=0):
        gate = w.op("Sigmoid", f"{name}.shared_share", w.linear(f"{name}.shared_gate", x, d.width, 1, bias=False))
        shared = w.op("Mul", f"{name}.shared_weighted", _gated(d, f"{name}.shared", x, inner), gate)
        y = w.op("Add", f"{name}.add_shared", y, shared)
    return w.reshape(f"{name}.sequences", y, d.batch, d.sequence, d.width)
