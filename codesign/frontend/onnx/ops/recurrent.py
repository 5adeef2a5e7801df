"""Recurrent layers, unrolled. The input's share of the gates is one product for all steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from codesign.frontend import limits
from codesign.frontend.onnx.call import Call, lowers
from codesign.frontend.onnx.ops.elementwise import PARAMETRISED, UNARY
from codesign.ir import builder as b
from codesign.ir.expr import Expr
from codesign.ir.expr import apply as call
from codesign.ir.graph import Node

Activation = Callable[[Expr], Expr]
State = list[Node]

_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_ACTIVATIONS = {
    **{name.lower(): (function, dict[str, float]()) for name, function in UNARY.items()},
    **{name.lower(): entry for name, entry in PARAMETRISED.items()},
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1.0, "beta": 0.0}),
    "scaledtanh": (lambda x, alpha, beta: call("tanh", x * beta) * alpha, {"alpha": 1.0, "beta": 1.0}),
}


@dataclass(frozen=True)
class _Cell:
    c: Call
    recurrence: Node  # [hidden, gates * hidden]
    bias: Node | None  # of the recurrence
    peepholes: list[Node] | list[float]
    activations: list[Activation]
    clip: float

    def gate(self, which: int, x: Expr) -> Expr:
        return self.activations[which](b.clamp(x, -self.clip, self.clip))

    def rnn(self, x: Node, state: State) -> State:
        return [b.map(lambda x, r: self.gate(0, x + r), x, b.matmul(state[0], self.recurrence))]

    def lstm(self, x: Node, state: State) -> State:
        (h, cell), (peep_i, peep_o, peep_f) = state, self.peepholes
        i, o, f, new = b.split(b.add(b.matmul(h, self.recurrence), x), 4, -1)
        coupled = self.c.integer("input_forget", 0)

        def peeped(gate: Node, peephole: Node | float, cell: Node) -> Node:
            return b.map(lambda g, p, c: self.gate(0, g + p * c if peephole else g), gate, peephole, cell)

        i = peeped(i, peep_i, cell)
        f = b.sub(1.0, i) if coupled else peeped(f, peep_f, cell)
        cell = b.map(lambda f, c, i, new: f * c + i * self.gate(1, new), f, cell, i, new)
        return [b.map(lambda o, c: o * self.activations[2](c), peeped(o, peep_o, cell), cell), cell]

    def gru(self, x: Node, state: State) -> State:
        (h,), size = state, state[0].shape[-1]
        xs, biases = b.split(x, 3, -1), b.split(self.bias, 3, -1) if self.bias else [0.0] * 3
        reset_last = self.c.integer("linear_before_reset", 0)
        count = 3 if reset_last else 2
        hs = b.split(b.matmul(h, b.take(self.recurrence, 1, 0, count * size)), count, -1)
        z, r = (b.map(lambda x, h, t: self.gate(0, x + h + t), xs[i], hs[i], biases[i]) for i in (0, 1))
        if reset_last:
            carried = b.map(lambda r, h, t: r * (h + t), r, hs[2], biases[2])
        else:
            carried = b.add(b.matmul(b.mul(r, h), b.take(self.recurrence, 1, 2 * size, size)), biases[2])
        return [b.map(lambda z, x, carried, h: (1.0 - z) * self.gate(1, x + carried) + z * h, z, xs[2], carried, h)]


def _activations(c: Call, directions: int) -> Iterator[Activation]:
    given = [iter(c.floats("activation_alpha")), iter(c.floats("activation_beta"))]

    def bound(name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise ValueError(f"{name!r} is no activation")
        function, defaults = _ACTIVATIONS[name.lower()]
        parameters = [next(values, default) for values, default in zip(given, defaults.values(), strict=False)]
        return lambda x: function(x, *parameters)

    names = c.texts("activations") or _DEFAULTS[c.op] * directions
    if len(names) < len(_DEFAULTS[c.op]) * directions:
        raise ValueError("it names too few activations")
    return iter([bound(name) for name in names])


@lowers("RNN GRU LSTM", "matrix")
def recurrent(c: Call) -> tuple[Node, ...]:
    c.ignore("hidden_size", "output_sequence")
    time = c.integer("layout", 0)  # the axis of time in X, and of the direction in a state
    x, size = b.moveaxis(c[0], time, 0), c[2].shape[-1]
    steps, batch, _ = x.shape
    limits.check("the steps of a recurrent layer", steps, limits.STEPS, "Use a shorter sequence.")
    direction = c.text("direction", "forward", ("forward", "reverse", "bidirectional"))
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    limits.check("the number of nodes", c.importer.work() + 3 * steps * len(backwards), limits.NODES)
    activations = _activations(c, len(backwards))
    lengths = b.reshape(c[4], (batch, 1)) if c.has(4) else None
    if lengths is not None and (known := b.literal(lengths)) is not None and (known >= steps).all():
        lengths = None
    outputs, finals = [], []
    for d, reverse in enumerate(backwards):
        bias_x, bias_h = b.split(_direction(c[3], d), 2, 0) if c.has(3) else (None, None)
        cell = _Cell(
            c,
            b.transpose(_direction(c[2], d), (1, 0)),
            bias_h,
            b.split(_direction(c[7], d), 3, 0) if c.has(7) else [0.0] * 3,
            [next(activations) for _ in _DEFAULTS[c.op]],
            c.number("clip", float("inf")),
        )
        gates = b.matmul(b.reshape(x, (steps * batch, -1)), b.transpose(_direction(c[1], d), (1, 0)))
        if bias_x is not None and bias_h is not None:
            gates = b.add(gates, bias_x if c.op == "GRU" else b.add(bias_x, bias_h))
        slots = (5, 6) if c.op == "LSTM" else (5,)
        state = [_direction(c[i], d, time) if c.has(i) else b.full((batch, size), 0.0) for i in slots]
        history = []
        for t in range(steps)[:: -1 if reverse else 1]:
            new = getattr(cell, c.op.lower())(b.take(gates, 0, t * batch, batch), state)
            history.append(b.reshape(_while_running(t, lengths, new[0], 0.0), (1, 1, batch, size)))
            state = [_while_running(t, lengths, now, before) for now, before in zip(new, state, strict=True)]
        outputs.append(b.concat(history[:: -1 if reverse else 1], 0))
        finals.append([b.reshape(s, (1, batch, size)) for s in state])
    y = b.moveaxis(b.concat(outputs, 1), 2, 0 if time else 2)
    return y, *(b.moveaxis(b.concat(states, 0), 0, time) for states in zip(*finals, strict=True))


def _direction(x: Node, d: int, axis: int = 0) -> Node:
    return b.gather(x, b.constant(d), axis)


def _while_running(t: int, lengths: Node | None, value: Node, otherwise: Node | float) -> Node:
    if lengths is None:
        return value
    return b.map(lambda n, value, otherwise: b.select(b.lt(t, n), value, otherwise), lengths, value, otherwise)
