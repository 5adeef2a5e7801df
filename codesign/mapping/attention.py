"""Attention with an online softmax: the keys go by a block at a time, and no row of scores is ever whole.

Each block of queries carries a running maximum, a running sum and a running output, and rescales the last two
whenever the maximum grows. Blocks of keys that a causal mask hides from all its queries are skipped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from codesign.ir.expr import REDUCED, Expr, apply, number, operand
from codesign.ir.kernel import Access, Buffer, Dim, Kernel
from codesign.lowering.causal import causal_mask
from codesign.lowering.storage import LARGEST
from codesign.mapping.groups import Group
from codesign.mapping.split import Split, cut, hops_along

LOWEST = -3.4e38  # the running maximum starts here, so that a block of -inf gives zeros and not NaN
KEY_BLOCKS = (512, 256, 128, 64, 32, 16, 8)
MOST_CALLS = 8192  # for one head
POWER = apply("exp", operand(0) - operand(1))


class Attention:
    """A group of five kernels: the scores, their maximum, the sum of their powers, the weights, and the mixing."""

    def __init__(self, group: Group) -> None:
        self.group = group
        self.scores, self.top, self.total, self.weights, self.mix = group.kernels
        self.query_axis, self.key_axis = self.scores.parallel - 2, self.scores.parallel - 1
        self.queries, self.keys, self.depth = self.scores.extents[-3:]
        self.width = self.mix.extents[-2]
        self.mask = causal_mask(self.scores)
        self._splits: dict[tuple[int, int], Split] = {}

    @staticmethod
    def find(group: Group) -> Attention | None:
        if [kernel.kind for kernel in group.kernels] != ["matmul", "reduce", "reduce", "map", "matmul"]:
            return None
        scores, top, total, weights, mix = group.kernels
        rank, made = scores.parallel, group.inner
        powers = weights.result.args[0] if made[3].type in LARGEST and weights.result.args else weights.result
        along_keys = [k.extents[k.parallel :] for k in (top, total, mix)] == [scores.extents[rank - 1 : rank]] * 3
        shared = {axes[0] for axes in group.axes if len(set(axes)) == 1}
        matches = (
            (top.reducer, top.term, total.reducer, total.term) == ("max", operand(0), "add", POWER)
            and (top.result is REDUCED or top.result is apply("max", REDUCED, LOWEST))
            and powers is POWER * operand(2)
            and [[x.buffer for x in k.inputs] for k in (top, total)] == [made[:1], made[:2]]
            and [x.buffer for x in weights.inputs[:3]] == made[:3]
            and [x.buffer in made for x in mix.inputs] == [True] + [False] * (len(mix.inputs) - 1)
            and mix.inputs[0].buffer is made[3]
            and along_keys
            and shared == {a for a in range(rank - 1) if scores.extents[a] > 1}
            and scores.extents[rank - 1] > KEY_BLOCKS[-1]
            and weights.inputs[0].dims == weights.output.dims == scores.output.dims
            and scores.output.dims[-1][:3] == (1, scores.extents[rank - 1], rank - 1)
        )
        found = Attention(group) if matches else None
        return found if found and (not found.mask or found.mask[:2] == (rank - 2, rank - 1)) else None

    def blocks(self, room: int) -> list[tuple[int, int]]:
        """Sizes worth trying. More queries a block read the keys less often; fewer let a causal mask skip more."""
        found, queries = [], self.queries
        while len(found) < (4 if self.mask else 2):
            for keys in KEY_BLOCKS:
                calls = -(-self.queries // queries) * -(-self.keys // keys) * 6
                worthwhile = keys < self.keys and keys * 8 >= min(queries, 1024) and calls <= MOST_CALLS
                if worthwhile and sum(b.bytes for b in self._locals(queries, keys).values()) <= room * 0.9:
                    found.append((queries, keys))
                    break
            if queries == 1:
                break
            queries = -(-queries // 2)
        return found

    def _locals(self, queries: int, keys: int) -> dict[str, Buffer]:
        shapes = {
            "queries": (self.depth, self.scores.inputs[0].buffer.type),
            "scores": (keys, self.scores.output.buffer.type),
            "weights": (keys, self.weights.output.buffer.type),
            "mixed": (self.width, "fp32"),
        } | dict.fromkeys(("top0", "top1", "sum0", "sum1", "shrink", "factor"), (1, "fp32"))
        return {name: Buffer(name, queries * n, type, "local") for name, (n, type) in shapes.items()}  # type: ignore[arg-type]

    def split(self, queries: int, keys: int) -> Split:
        if (queries, keys) not in self._splits:
            heads = [a for a in range(self.query_axis) if self.scores.extents[a] > 1]
            label = f"online softmax, {queries} queries by {keys} keys"
            split = Split(self.group.first, self.group.last, label, tuple(self.scores.extents[a] for a in heads))
            local = self._locals(queries, keys)
            for unit, start in enumerate(range(0, self.queries, queries)):
                self._add_block(split, unit, heads, local, start, min(queries, self.queries - start), keys)
            self._splits[queries, keys] = split
        return self._splits[queries, keys]

    def _add_block(
        self, split: Split, unit: int, heads: list[int], local: dict[str, Buffer], start: int, rows: int, block: int
    ) -> None:
        first, q, k = self.group.first, self.query_axis, self.key_axis
        box = dict.fromkeys(heads, (0, 1)) | {q: (start, rows)}
        visible = int(self.mask.visible[start : start + rows].max()) if self.mask else self.keys
        steps = LARGEST.get(local["weights"].type, 1.0)  # unnormalised weights reach 1, which takes the whole range

        def rowwise(name: str, axis: int = 0) -> Access:
            return Access(local[name], 0, (Dim(1, rows, axis),))

        def table(name: str, columns: int, axes: tuple[int, int] = (0, 1)) -> Access:
            return Access(local[name], 0, (Dim(columns, rows, axes[0]), Dim(1, columns, axes[1])))

        def add(stage: int, extents: tuple[int, ...], inputs: Sequence[Access], output: Access, result: Expr,
                fold: tuple[Expr, str] | None = None, hops: Sequence[Sequence[int]] = ()) -> None:  # fmt: skip
            like = self.group.kernels[stage]
            parallel = len(extents) - bool(fold)
            kernel = Kernel(like.name, like.kind, (), extents, parallel, tuple(inputs), output, result, *fold or ())
            split.add(first + stage, unit, kernel, hops)

        # The queries are read by every block of keys, so they come on chip once.
        source = cut(self.scores, box, {}).inputs[0]
        source = source._replace(dims=tuple(d._replace(axis=int(d.axis > q)) for d in source.dims if d.axis >= q))
        hops = [[row[0], 0] for row in hops_along(self.scores, heads, {})]
        add(0, (rows, self.depth), [source], table("queries", self.depth), operand(0), hops=hops)

        starts = range(0, visible, block)
        for j, begin in enumerate(starts):
            columns = min(block, self.keys - begin)
            top, old_top = rowwise(f"top{j % 2}"), rowwise(f"top{1 - j % 2}")
            total, old_total = rowwise(f"sum{j % 2}"), rowwise(f"sum{1 - j % 2}")
            scores = cut(self.scores, box | {k: (begin, columns)}, {})
            inputs = (table("queries", self.depth, (q, k + 1)), *scores.inputs[1:])
            hops = [[0, *row[1:-1], 0] for row in hops_along(self.scores, heads, {})]
            split.add(first, unit, replace(scores, inputs=inputs, output=table("scores", columns, (q, k))), hops)

            shape, seen = (rows, columns), table("scores", columns)
            highest = apply("max", REDUCED, operand(1) if j else LOWEST)
            add(1, shape, [seen, old_top][: 1 + (j > 0)], top, highest, (operand(0), "max"))
            if j:
                add(2, (rows,), [old_top, top], rowwise("shrink"), POWER)
                carried = REDUCED + operand(2) * operand(3)
                add(2, shape, [seen, top, old_total, rowwise("shrink")], total, carried, (POWER, "add"))
            else:
                add(2, shape, [seen, top], total, REDUCED, (POWER, "add"))
            add(3, shape, [seen, top], table("weights", columns), POWER * steps if steps != 1 else POWER)

            mix = cut(self.mix, box | {k + 1: (begin, columns)}, {})
            last = j == len(starts) - 1
            kept = len(mix.inputs) if last else 2
            inputs = (table("weights", columns, (q, k + 1)), *mix.inputs[1:kept])
            mixed = REDUCED
            if j:
                mixed += operand(len(inputs)) * operand(len(inputs) + 1)
                inputs += (table("mixed", self.width, (q, k)), rowwise("shrink", q))
            if last:
                add(3, (rows,), [total, *self.weights.inputs[3:]], rowwise("factor"), self._factor(steps))
                mixed = _with_reduced(mix.result, mixed * operand(len(inputs)))
                inputs += (rowwise("factor", q),)
            output = mix.output if last else table("mixed", self.width, (q, k))
            hops = [
                [0, *row[1:kept], *[0] * (len(inputs) - kept), row[-1] * last]
                for row in hops_along(self.mix, heads, {})
            ]
            split.add(first + 4, unit, replace(mix, inputs=inputs, output=output, result=mixed), hops)

    def _factor(self, steps: float) -> Expr:
        """What turns a stored power into the stored weight that the mixing expects, from the row's sum."""
        factor = _with_reduced(self.total.result, operand(0))
        if steps == 1:
            return factor
        return factor * number(1 / steps) * operand(1, self.weights.result.args[1].element)


def _with_reduced(expr: Expr, value: Expr) -> Expr:
    return expr.substitute(lambda leaf: value if leaf is REDUCED else leaf)
