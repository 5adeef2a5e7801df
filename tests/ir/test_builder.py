"""The builder and the evaluator, against NumPy."""

import numpy as np
import pytest

from codesign.errors import CodesignError
from codesign.ir import builder as b
from codesign.ir import composites, ops
from codesign.ir.evaluate import evaluate

X = np.random.default_rng(0).standard_normal((2, 3, 4)).astype(np.float32)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda x: b.add(x, b.constant(X[0, :, :1])), X + X[0, :, :1]),
        (lambda x: b.matmul(x, b.constant(X[0, 0])), X @ X[0, 0]),
        (lambda x: b.matmul(b.constant(X[0, :, 0]), x), X[0, :, 0] @ X),
        (lambda x: b.take(x, -1, 3, 2, -2), X[..., 3::-2]),
        (lambda x: b.gather(x, b.constant([[2, -1], [0, 0]]), 1), X[:, [[2, -1], [0, 0]]]),
        (lambda x: b.pad(x, (1, 1, -1), (0, 2, 1)), np.pad(X[..., 1:], ((1, 0), (1, 2), (0, 1)))),
        (lambda x: b.pad(x, (0, 1, 0), (0, 0, 1), 7.0), np.pad(X, ((0, 0), (1, 0), (0, 1)), constant_values=7)),
        (lambda x: b.mean(x, (0, -1), keepdims=False), X.mean((0, 2))),
        (lambda x: b.reduce("add", b.map(lambda v: b.lt(v, 0), x), [1]), (X < 0).sum(1, np.int32, keepdims=True)),
        (lambda x: b.mul(b.cast(b.mul(x, 3), "int"), 2), (X * 3).astype(np.int32) * 2),
        (composites.softmax, softmax(X)),
        (composites.layer_norm, (X - X.mean(-1, keepdims=True)) / np.sqrt(X.var(-1, keepdims=True) + 1e-5)),
        (
            lambda x: composites.attention(*[b.with_rank(x, 4)] * 3, causal=0).y,
            (softmax(np.where(np.tri(3), X @ X.mT / 2, -np.inf)) @ X)[None],
        ),
    ],
)
def test_against_numpy(build, expected):
    x = b.input("x", X.shape)
    actual = evaluate(b.graph([x], {"y": build(x)}), {"x": X})["y"]
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_promotion_is_explicit_and_scalars_are_literals():
    with b.source("node"):
        y = b.map(lambda i, x, c: i * c + x * 3, b.input("i", (4,), "int"), b.input("x", (2, 4)), b.constant([2]))
    assert (repr(y.op.expr), y.sources) == ("add(to_float(imul(x0, 2)), mul(x1, 3))", ("node",))
    assert [type(e.value) for e in y.op.expr.walk() if e.op == "number"] == [int, float]


def test_a_window_worked_on_paper():
    x, window = b.input("x", (1, 1, 1, 5)), ops.Window((1, 2), (1, 2), (1, 2), before=(0, 1), after=(0, 1))
    outputs = {"conv": b.conv(x, b.constant([[[[1.0, 10.0]]]]), window), "max": b.node(ops.Pool("max", window), [x])}
    found = evaluate(b.graph([x], outputs), {"x": -np.arange(1, 6).reshape(x.shape)})
    assert (found["conv"].ravel().tolist(), found["max"].ravel().tolist()) == ([-20, -42, -4], [-2, -2, -4])


def test_an_index_outside_its_table_is_an_error():
    ids = b.input("ids", (2,), "int")
    with pytest.raises(CodesignError, match="index 2 is outside a table of 2"):
        evaluate(b.graph([ids], {"y": b.gather(b.constant(X), ids)}), {"ids": np.array([0, 2])})
