"""Transformer encoders: BERT and its kin without a head, and ViT with its classifier."""

from __future__ import annotations

from onnx import TensorProto

from codesign.frontend.configs.config import ACTIVATIONS, MOST_LAYERS, Config
from codesign.frontend.configs.convolutional import labels
from codesign.frontend.configs.operators import attend
from codesign.frontend.configs.writer import Writer


def positions(w: Writer, config: Config, keys: str, default: int, start: int, count: int, width: int) -> str:
    """Rows of a learned table, which is lengthened if the sequence is longer than the model was trained for."""
    known = config.whole(keys, default)
    if start + count > known:
        w.notes.append(f"the model knows {known} positions, and is timed as if it knew {start + count}.")
    return w.rows("positions", w.weight("positions.weight", max(known, start + count), width), start, count)


def _layers(w: Writer, config: Config, x: str, width: int, mask: str | None, norm_first: bool) -> str:
    heads, inner = config.divided("num_attention_heads n_heads", width), config.whole("intermediate_size hidden_dim")
    act, eps = config.choice("hidden_act activation", "gelu", ACTIVATIONS), config.number("layer_norm_eps", 1e-12)

    def attention(name: str, x: str) -> str:
        q, k, v = (
            w.split_heads(
                f"{name}.{part}",
                w.linear(f"{name}.{part}", x, width, width, config.flag("qkv_bias", True)),
                heads,
                order,
            )
            for part, order in (("query", (0, 2, 1, 3)), ("key", (0, 2, 3, 1)), ("value", (0, 2, 1, 3)))
        )
        return w.linear(
            f"{name}.output", w.join_heads(name, attend(w, name, q, k, v, width // heads, mask)), width, width
        )

    def mlp(name: str, x: str) -> str:
        x = w.activation(f"{name}.{act}", w.linear(f"{name}.up", x, width, inner), act)
        return w.linear(f"{name}.down", x, inner, width)

    for layer in range(config.whole("num_hidden_layers n_layers", most=MOST_LAYERS)):
        for part in (attention, mlp):
            name = f"layer{layer}.{part.__name__}"
            y = part(name, w.layer_norm(f"{name}.norm", x, width, eps) if norm_first else x)
            x = w.op("Add", f"{name}.residual", y, x)
            x = x if norm_first else w.layer_norm(f"{name}.norm", x, width, eps)
    return x


def bert(w: Writer, config: Config) -> None:
    shape = config.dims(batch=1, sequence=128)
    config.choice("position_embedding_type", "absolute", ["absolute"])
    width = config.whole("hidden_size dim")
    ids, mask = (w.input(name, shape, integers=True) for name in ("input_ids", "attention_mask"))
    x = w.op("Gather", "words", w.weight("words.weight", config.whole("vocab_size"), width), ids)
    if config.data["model_type"] != "distilbert":
        table = w.weight("token_types.weight", config.whole("type_vocab_size", 2), width)
        x = w.op(
            "Add", "add_token_types", x, w.op("Gather", "token_types", table, w.input("token_type_ids", shape, True))
        )
    x = w.op("Add", "add_positions", x, positions(w, config, "max_position_embeddings", 512, 0, shape[1], width))
    x = w.layer_norm("embeddings.norm", x, width, config.number("layer_norm_eps", 1e-12))
    mask = w.op("Cast", "mask.keep", w.reshape("mask.rows", mask, 0, 1, 1, -1), to=TensorProto.BOOL)
    mask = w.op("Where", "mask", mask, w.constant(0.0), w.constant(-10000.0))
    w.output(_layers(w, config, x, width, mask, norm_first=False), "last_hidden_state")


def vit(w: Writer, config: Config) -> None:
    size, colours, width = config.whole("image_size", 224), config.whole("num_channels", 3), config.whole("hidden_size")
    batch, rows, cols = config.dims(batch=1, height=size, width=size)
    patch = config.whole("patch_size", 16, most=min(rows, cols))
    weight, bias = w.weight("patches.weight", width, colours, patch, patch), w.weight("patches.bias", width)
    x = w.op(
        "Conv", "patches", w.input("pixel_values", (batch, colours, rows, cols)), weight, bias, strides=[patch] * 2
    )
    x = w.op("Transpose", "patches.tokens", w.reshape("patches.flat", x, 0, 0, -1), perm=(0, 2, 1))
    first = w.op("Expand", "class_token", w.weight("class_token.weight", 1, 1, width), w.constant([batch, 1, width]))
    x = w.op("Concat", "tokens", first, x, axis=1)
    x = w.op("Add", "add_positions", x, w.weight("positions.weight", 1 + (rows // patch) * (cols // patch), width))
    x = _layers(w, config, x, width, None, norm_first=True)
    x = w.layer_norm("norm", x, width, config.number("layer_norm_eps", 1e-12))
    x = w.op("Gather", "class", x, w.constant(0), axis=1)
    w.output(w.linear("classifier", x, width, labels(config)), "logits")
