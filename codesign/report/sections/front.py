"""The front: its picture, its table, and how the keys and the area change along it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from codesign.explore.metrics import AREA
from codesign.report.document import Block, Picture, Table, heading
from codesign.report.explorer import explorer_data
from codesign.report.plots import front as front_plots
from codesign.report.plots.canvas import as_svg
from codesign.report.wording import capital, name_of, number, scale, setting, settings, share, spaced, unit_of

if TYPE_CHECKING:
    from codesign.explore.study import Study

ROWS = 24
FOLDED_ROWS = 500
PANELS = 12


def blocks(study: Study) -> Iterator[Block]:
    if not any(trial.simulated for trial in study.designs):
        return
    yield picture(study, interactive=True)
    if not study.front:
        return
    stability = study.stability() if any(goal.metric == AREA for goal in study.objectives) else None
    yield table(study, ROWS, stability)
    if len(study.front) > ROWS:
        title = f"{min(len(study.front), FOLDED_ROWS)} designs on the front"
        yield replace(table(study, FOLDED_ROWS, stability), title=title, printed=0)
    keys = [axis.key for axis in study.spec.space.axes if len(axis.values) > 1][:PANELS]
    if keys and len(study.front) > 1:
        yield heading("Each key along the front")
        rows = -(-len(keys) // 3)
        svg = as_svg(lambda figure: _draw_keys(study, figure, keys, rows), 1.65 * rows)
        yield Picture(svg, "A dot is a design on the front, and the ring is the recommended one.")
    yield heading("Where the area goes")
    svg = as_svg(lambda figure: front_plots.plot_area(study, figure.subplots()), 2.7)
    some = "Designs" if len(study.front) <= front_plots.BARS else f"{front_plots.BARS} of the designs"
    yield Picture(svg, f"{some} on the front, by part. The recommended one has its number in bold.")


def picture(study: Study, interactive: bool) -> Picture:
    caption = "Each point is a compiled and simulated design."
    if study.front:
        caption += " No other feasible design beats one on the front in every objective."
    svg = as_svg(lambda figure: front_plots.plot_front(study, figure.subplots()), 3.8)
    return Picture(svg, caption, explorer_data(study) if interactive else None)


def table(study: Study, most: int, stability: pd.Series | None = None) -> Table:
    chosen = study.recommend().trial
    trials = spaced(study.front, most, chosen)
    columns = {"Trial": [str(trial.number) for trial in trials]}
    for metric in dict.fromkeys([*front_plots.shown_metrics(study), "power_w"]):
        factor, unit = scale(unit_of(metric), chosen.metrics[metric])
        columns[f"{capital(name_of(metric))}\n({unit})"] = [number(trial.metrics[metric] * factor) for trial in trials]
    if stability is not None:
        columns["Stability"] = [share(stability[trial.number]) for trial in trials]
    same = {key: value for key, value in chosen.values.items() if all(t.values[key] == value for t in study.front)}
    for key in study.keys:
        if key not in same:
            columns[key.replace(".", ".\n", 1)] = [setting(trial.values[key]) for trial in trials]
    caption = "The front" if len(trials) == len(study.front) else f"{len(trials)} of {len(study.front):,} designs"
    caption += "; pareto.csv has every design and metric." + (f" All have {settings(same)}." if same else "")
    if stability is not None:
        caption += " Stability is how often a design stays on the front when the area coefficients are varied."
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(list(columns), rows, ">" * len(columns), caption, trials.index(chosen))


def _draw_keys(study: Study, figure: Figure, keys: list[str], rows: int) -> None:
    for index, key in enumerate(keys):
        front_plots.plot_key(study, key, figure.add_subplot(rows, -(-len(keys) // rows), index + 1))
