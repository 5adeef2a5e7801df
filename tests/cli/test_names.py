"""A name stays text in every command's output, and is no formula in any CSV file."""

import csv
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from rich.cells import cell_len

from codesign.cli import main
from codesign.cli.terminal import say, say_table, tell
from tests.frontend.onnx_models import noise, port

# It must do as a file's name too, so it has no slash.
NAME = "=1+1 <script>[bold]#x $a_b$ $HOME {0} %s 'it' \"q\", 卷积"
MODEL, INPUT, OUTPUT, LAYER = (f"{NAME}{end}" for end in (".onnx", " in", " out", " layer"))
ARCH = ["--arch", "chip.yaml"]


@pytest.fixture
def codesign(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CODESIGN_DEBUG", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    nodes = [helper.make_node("MatMul", [INPUT, "w"], [OUTPUT], LAYER)]
    weights = [numpy_helper.from_array(noise(8, 5), "w")]
    graph = helper.make_graph(nodes, "g", [port(INPUT, [3, 8])], [port(OUTPUT, None)], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), MODEL)
    Path("chip.yaml").write_text(json.dumps({"name": f"{NAME} chip", "matrix.dtype": "fp32"}), encoding="utf-8")
    np.savez("x.npz", **{INPUT: noise(3, 8)})

    def run(*arguments, code=0):
        returned = main(arguments)
        printed = capsys.readouterr()
        assert returned == code, printed.err
        assert "Warning: " not in printed.err  # as a library's own would be shown
        return printed.out + printed.err

    return run


def cells(path):
    with open(path, encoding="utf-8", newline="") as file:
        return [cell for row in csv.reader(file) for cell in row]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["evaluate", MODEL, *ARCH, "--trace", f"{NAME}.json"], [f"{NAME} on {NAME} chip", LAYER, f"{NAME}.json"]),
        (["verify", MODEL, *ARCH, "--input", "x.npz"], [f"{NAME} on {NAME} chip: ok"]),
        (["inspect", MODEL], [f"{NAME}\n", INPUT, OUTPUT]),
        (["compile", MODEL, "--emit", "graph"], [LAYER]),
        (["compile", MODEL, "--emit", "kernels"], [LAYER]),
        (["compile", MODEL, "--emit", "plan"], [LAYER]),
        (["compile", MODEL, *ARCH], [INPUT, OUTPUT, LAYER]),
    ],
)
def test_commands_on_one_network(codesign, arguments, names):
    printed = codesign(*arguments)
    assert [name for name in names if name not in printed] == []


def test_json_and_program_files(codesign):
    result = json.loads(codesign("evaluate", MODEL, "--json"))
    assert (result["workload"], result["layers"][0]["name"]) == (NAME, LAYER)
    assert json.loads(codesign("inspect", MODEL, "--json"))["inputs"][0]["name"] == INPUT
    assert f"Wrote {NAME}.cdp" in codesign("compile", MODEL, *ARCH, "-o", f"{NAME}.cdp")
    assert OUTPUT in codesign("run", f"{NAME}.cdp", "--input", "x.npz", "--output", "y.npz")
    assert list(np.load("y.npz")) == [OUTPUT]


@pytest.mark.parametrize("command", ["evaluate", "compile", "verify", "inspect", "sweep", "report"])
def test_errors(codesign, command):
    assert f"{NAME}.absent" in codesign(command, f"{NAME}.absent", code=2)


def test_a_study(codesign):
    assert "Wrote" in codesign("init", "first.yaml", "--model", MODEL)
    codesign("sweep", "first.yaml", "--trials", "1", "--jobs", "1", "--no-report")
    assert f"'{NAME}.cycles" in cells("reports/first/trials.csv")
    study = {
        "name": NAME,
        "workloads": [MODEL, {"model": MODEL, "name": "@SUM(A1)"}],
        "space": {"matrix.rows": [8, 32], "vector.memory_ports": [1, 5]},
        "objectives": ["area_mm2", f"{NAME}.latency_s"],
    }
    Path("study.yaml").write_text(json.dumps(study), encoding="utf-8")
    for printed in (codesign("sweep", "study.yaml", "--jobs", "1", "--out", "out"), codesign("report", "out")):
        assert f"{NAME}: 4 of 4" in printed and f"{NAME}." in printed
    for path in ("out/trials.csv", "out/pareto.csv"):
        assert {f"'{NAME}.latency_s", "'@SUM(A1).cycles"} <= set(cells(path))
        assert not [cell for cell in cells(path) if cell.startswith(("=", "@"))]


def test_a_validation(codesign):
    with open("measured.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("workload", "cycles"), (MODEL, 300)])
    printed = codesign("validate", "measured.csv", *ARCH, "--out", "out")
    assert MODEL in printed and f"{NAME} chip, simulated" in printed
    assert f"'{MODEL}" in cells("out/validation.csv") and MODEL not in cells("out/validation.csv")


def test_a_table_lines_up_wide_characters(capsys):
    say_table([("卷积", 1), ("conv1", 20), ("a\nb", 3)], "<>")
    assert [cell_len(line) for line in capsys.readouterr().out.splitlines()] == [11] * 3


@pytest.mark.parametrize("control", ["\x1b", "\r", "\x9b", "\u202e", "\u2066", "\u2028"])
def test_a_name_cannot_steer_the_terminal(capsys, control):
    say(f"a{control}b"), tell(f"a{control}b"), say_table([[f"a{control}b"]], "<")
    assert "".join(capsys.readouterr()).split() == [f"a{ascii(control)[1:-1]}b"] * 3
