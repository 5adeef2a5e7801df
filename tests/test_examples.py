"""The files in examples/ do what docs/extending.md says."""

import json
import re
import runpy
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import codesign as cd
from codesign import graph as g
from codesign.cli import main
from tests.frontend.test_user_passes import FP32, WEIGHTS, X, dense

EXAMPLES = Path(__file__).parents[1] / "examples"
MANUAL = (EXAMPLES.parent / "docs" / "extending.md").read_text(encoding="utf-8")
PASSES = runpy.run_path(str(EXAMPLES / "passes.py"))


def test_hard_sigmoid():
    net = cd.load_workload(dense(WEIGHTS * 4), {"batch": 4}, passes=[PASSES["hard_sigmoid"]])
    y = cd.run(cd.compile(net, FP32), {"x": X})["y"]
    np.testing.assert_allclose(y, np.clip(4 * X @ WEIGHTS / 6 + 0.5, 0, 1), atol=1e-5)


def test_low_rank_is_exact_on_weights_of_that_rank_and_halves_the_work():
    net = cd.load_workload(dense(WEIGHTS[:, :16] @ WEIGHTS[:16]), {"batch": 4}, passes=[PASSES["low_rank"]])
    assert sum(node.macs for node in net.graph.nodes) == 4 * 16 * (64 + 64) == net.macs / 2
    assert cd.verify(net, FP32).quantization_error < 1e-5


def test_a_pass_on_the_command_line(tmp_path, capsys):
    (tmp_path / "m.onnx").write_bytes(dense().SerializeToString())
    model = [str(tmp_path / "m.onnx"), "--dim", "batch=4", "--set", "matrix.dtype=fp32"]
    hard = ["--pass", f"{EXAMPLES / 'passes.py'}:hard_sigmoid"]
    assert main(["compile", *model, *hard, "--emit", "graph"]) == 0
    assert "Map(expr=min(max(" in capsys.readouterr().out
    errors = []
    for passes in ([], hard):
        main(["verify", *model, *passes, "--json"])
        errors.append(json.loads(capsys.readouterr().out)["quantization_error"])
    assert errors[0] < 1e-5 and 0.01 < errors[1] < 0.1  # the two curves are at most 0.07 apart


def test_a_pass_in_a_parallel_sweep(tmp_path):
    trials = cd.sweep(EXAMPLES / "pass_study.yaml", tmp_path, jobs=2, progress=False, report=False).trials
    assert list(trials["hard.cycles"] < trials["exact.cycles"]) == [True, True]


def test_the_area_model_worked_on_paper():
    changes = {"cores": 4, "clock_mhz": 1500}
    plain = cd.load_arch("edge").replace(changes).area_breakdown
    parts = {"scratchpad": 4 * (0.85 + 2.25 / 3), "matrix": 1.25 * plain["matrix"], "network": 0.08 * 4 * 2}
    assert cd.load_arch(EXAMPLES / "area_model.yaml").replace(changes).area_breakdown == pytest.approx(plain | parts)


def test_the_area_model_in_a_parallel_sweep(tmp_path):
    study = cd.sweep(EXAMPLES / "area_study.yaml", tmp_path, jobs=2, progress=False, report=False)
    areas = {trial.values["scratchpad.size_kb"]: trial.area_breakdown.get("scratchpad") for trial in study.designs}
    assert areas == {64: None, 128: 0.25, 1024: pytest.approx(1.6)}
    assert "64 is outside the table" in study.designs[0].reason
    assert not study.warnings  # the model gives the clock a price


def test_the_manual_quotes_the_examples_and_names_all_that_is_public():
    files = "".join(path.read_text(encoding="utf-8") for path in EXAMPLES.glob("*.*"))
    for heading in ("## A graph pass", "## Another area model"):
        quoted = re.search(r"```\w+\n(.*?)```", MANUAL.partition(heading)[2], re.DOTALL)[1]
        assert quoted in files
    extensions = YAML(typ="safe").load((EXAMPLES / "extensions.yaml").read_text(encoding="utf-8"))
    for heading, *path in (
        ("vector operation", "vector", "operations"),
        ("hand-written kernel", "vector", "kernels"),
        ("fixed-function unit", "units"),
    ):
        quoted = YAML(typ="safe").load(
            re.search(r"```yaml\n(.*?)```", MANUAL.partition(f"## A {heading}")[2], re.DOTALL)[1]
        )
        assert reduce(getitem, path, quoted) == reduce(getitem, path, extensions)
    assert [name for name in g.__all__ if not re.search(rf"`{name}[`(]", MANUAL)] == []
