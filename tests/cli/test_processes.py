"""The command as a user's shell runs it."""

import os
import signal
import subprocess
import sys
import time

import pytest

import codesign as cd

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "codesign.cli"]
STUDY = """\
workloads:
  - {model: attention, dims: {heads: 2, sequence: 48, head_size: 16}}
  - {model: conv, dims: {h: 14, w: 14, c: 24, k: 40}}
space:
  matrix.rows: [4, 8, 16, 32, 64]
  matrix.dataflow: [ws, os, is]
  scratchpad.size_kb: [8, 32, 128]
  dma.bandwidth_gb_s: [2, 8, 32]
  vector.slots: [1, 4]
trials: 26
"""


def codesign(*arguments, hash_seed):
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, text=True, check=True).stdout


def test_one_seed_gives_the_same_designs_programs_and_front(tmp_path):
    (tmp_path / "s.yaml").write_text(STUDY)
    seen = []
    for jobs, hash_seed in (("1", "1"), ("4", "2")):
        out = tmp_path / jobs
        codesign("sweep", tmp_path / "s.yaml", "--out", out, "--jobs", jobs, "--no-report", hash_seed=hash_seed)
        (out / "best.yaml").write_text(cd.load_study(out).best().to_yaml())
        listing = codesign("compile", "attention", "--arch", out / "best.yaml", hash_seed=hash_seed)
        seen.append([(out / "trials.csv").read_text(), (out / "pareto.csv").read_text(), listing])
    assert seen[0] == seen[1]
    assert len(seen[0][0].splitlines()) == 1 + 26


def test_ctrl_c_keeps_the_trials_and_shows_no_traceback(tmp_path):
    (tmp_path / "s.yaml").write_text(STUDY)
    arguments = [*COMMAND, "sweep", tmp_path / "s.yaml", "--out", tmp_path, "--trials", "270", "--jobs", "2"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        while not (tmp_path / "layers").exists():
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.stderr.read()  # it ends only when the workers, which share it, have gone too
    assert process.returncode == 130
    assert "the same command resumes" in errors
    assert "Traceback" not in errors
    assert 1 <= len(cd.load_study(tmp_path).trials) == len((tmp_path / "trials.csv").read_text().splitlines()) - 1
