import json

import numpy as np
import pandas as pd
import pytest

import codesign as cd
from codesign.cli import main
from codesign.errors import CodesignError, CodesignWarning, InfeasibleError
from codesign.validation.comparison import Validation
from codesign.validation.measurements import read_measurements
from codesign.validation.predict import validate

SHAPES = [(8, 16, 16), (1, 512, 512), (256, 256, 256), (4, 512, 768), (512, 96, 400), (16, 320, 640)]


def simulated(arch, m, n, k):
    return cd.simulate(cd.compile(cd.load_workload("matmul", dims={"m": m, "n": n, "k": k}), arch)).cycles


def write_table(path, arch, factors=(1,) * 6):
    rows = [
        f"matmul,m={m} n={n} k={k},{round(simulated(arch, m, n, k) * factor)}"
        for (m, n, k), factor in zip(SHAPES, factors, strict=True)
    ]
    path.write_text("\n".join(["workload,dims,cycles", *rows]))
    return path


def test_the_summary_worked_on_paper(tmp_path):
    (tmp_path / "m.csv").write_text("workload,cycles\n=a,100\nb,200\n$c^$,300\nd,400\n")
    table = tuple(read_measurements(tmp_path / "m.csv"))
    validation = Validation(cd.load_arch("edge"), "event", table, np.array([110.0, 360, 300, 360]))
    assert validation.errors == pytest.approx([0.1, 0.8, 0, -0.1])
    assert (validation.mean_error, validation.median_error) == pytest.approx((0.25, 0.1))
    assert validation.rank_correlation == pytest.approx(3 / np.sqrt(5 * 4.5))  # ranks 1, 3.5, 2, 3.5
    rows, plot = validation.save(tmp_path / "out")
    assert list(pd.read_csv(rows)["workload"]) == ["'=a", "b", "$c^$", "d"]
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert Validation(validation.arch, "event", table[:1], np.array([5.0])).rank_correlation is None


def test_a_fit_finds_the_design_that_was_measured(tmp_path, capsys):
    truth = cd.load_arch("edge").replace({"dma.efficiency": 0.3})
    table, out = write_table(tmp_path / "m.csv", truth), tmp_path / "out"
    assert main(["validate", str(table), "--arch", "edge", "--fit", "dma.efficiency", "--out", str(out), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["cross_validated_error"] < 0.05 < 0.3 < summary["unfitted_error"]
    assert cd.load_arch(out / "fitted.yaml").dma.efficiency == pytest.approx(0.3, rel=0.07)


def test_a_held_out_row_has_no_say_in_its_own_prediction(tmp_path):
    # The smallest row is almost all latency and the others have almost none, so a fit that sees it follows it.
    validations = []
    for factor in (1, 3):
        table = write_table(tmp_path / "m.csv", cd.load_arch("edge"), (factor, 1, 1, 1, 1, 1))
        validations.append(validate(table, "edge", "dma.latency_ns", fast=True))
    assert validations[1].predicted[0] > 2 * validations[0].predicted[0]
    assert validations[1].held_out[0] == validations[0].held_out[0]


@pytest.mark.parametrize(("limit", "code"), [("51", 0), ("49", 1)])
def test_the_exit_code_follows_the_limit(tmp_path, capsys, limit, code):
    table = write_table(tmp_path / "m.csv", cd.load_arch("edge"), (2,) * 6)
    assert main(["validate", str(table), "--arch", "edge", "--out", str(tmp_path), "--max-error", limit]) == code
    assert capsys.readouterr().out.count("-50.0%") == 6


def test_a_row_that_cannot_be_timed_names_its_line(tmp_path):
    table = tmp_path / "m.csv"
    table.write_text("workload,dims,cycles\nmatmul,m=8 n=8 k=8,5\nmatmull,m=8,5\n")
    with pytest.raises(CodesignError, match=r"m.csv:3: .*matmul"):
        validate(table, "edge")
    table.write_text("workload,dims,cycles\nmatmul,m=512 n=512 k=512,5\n")
    with pytest.raises(InfeasibleError, match=r"m.csv:2: "):
        validate(table, {"scratchpad.size_kb": "64 B"})
    with pytest.raises(CodesignError, match="too few to fit"):
        validate(table, "edge", fit="dma.efficiency")
    table.write_text("workload,dims,cycles\n" + "".join(f"matmul,m={m} n=8 k=8,500\n" for m in (1, 2, 3)))
    with pytest.warns(CodesignWarning, match="few for this fit"):
        validate(table, "edge", fit="dma.efficiency", fast=True)
