"""What the README shows works, and the manual's links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

import codesign as cd

ROOT = Path(__file__).parents[1]


def test_the_readme_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["guess"].cycles == pytest.approx(names["result"].cycles, rel=0.1)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = [link for link in re.findall(r"\]\(([^)#]+)", text) if "://" not in link]
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_example_study_opens_elsewhere(tmp_path):
    """It was written in format 1, which every later version must read."""
    study = cd.load_study(shutil.copytree(ROOT / "reports" / "example", tmp_path / "moved"))
    assert (len(study.trials), len(study.pareto)) == (60, 52)
    best = study.best(max_area_mm2=5)
    assert (best.matrix.rows, best.matrix.cols, best.scratchpad.size_kb) == (64, 32, 256)
    assert study.layers(38, "resnet50")["macs"].sum() == 4_089_184_256
