"""What to build, in sentences made from the data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from codesign.explore.answers import THROUGHPUT, Recommendation, kind
from codesign.explore.metrics import AREA
from codesign.explore.trial import Trial
from codesign.explore.trust import rejections
from codesign.report.document import Block, Items, Table, Text, Tiles, heading
from codesign.report.sections import grounds, outlook, reasons
from codesign.report.wording import (
    amount,
    capital,
    change,
    counted,
    limit_text,
    listed,
    name_of,
    setting,
    settings,
    share,
)

if TYPE_CHECKING:
    from codesign.explore.study import Study

NEARLY = 0.05  # of the throughput, that an alternative may give up
_IN_WORDS = (
    "cores",
    "matrix.rows",
    "matrix.cols",
    "vector.slots",
    "vector.lanes",
    "scratchpad.size_kb",
    "dma.bandwidth_gb_s",
)


def blocks(study: Study, steps: pd.DataFrame) -> Iterator[Block]:
    choice = study.recommend()
    trial = choice.trial
    yield Text(verdict(study, choice), "lead")
    yield _tiles(study, trial)
    if len(study.workloads) > 1:
        yield Text(
            f"Throughput and latency are weighted geometric means over the {len(study.workloads)} workloads, each run "
            "alone; power is the highest among them."
        )
    yield Items([*_frugal(study, trial), *reasons.findings(study, trial), *outlook.findings(study, trial, steps)])
    if cautions := [*outlook.missed(study, steps), *_cautions(study)]:
        yield Items(cautions, "cautions")
    yield heading("The design")
    options = {key: value for key, value in trial.values.items() if key == "batch" or key.startswith("compiler.")}
    yield Text(str(study.arch(trial)) + (f"\nwith {settings(options)}" if options else ""), "code")
    if len(study.front) > 1:
        yield heading("Other choices")
        yield _alternatives(study, trial)


def verdict(study: Study, choice: Recommendation) -> str:
    trial = choice.trial
    goals = listed(name_of(goal.metric) for goal in study.objectives)
    limits = listed(map(limit_text, study.constraints))
    feasible = sum(other.status == "feasible" for other in study.designs)
    among = f"Of the {feasible:,} feasible designs that were simulated"
    if feasible == 1:
        why = "It is the only feasible design that was simulated, so nothing here shows that it is a good one."
    elif choice.rule == "only":
        why = f"{among}, none is better in {' or '.join(name_of(goal.metric) for goal in study.objectives)}."
    elif choice.metric is not None:
        best = "highest" if kind(choice.metric) == THROUGHPUT else "lowest"
        why = f"{among}, it has the {best} {name_of(choice.metric)}."
    elif choice.rule == "knee":
        why = f"It is the knee of the front: the best balance of {goals} over the range that the front spans."
    else:
        why = f"The front has no knee, so this is its design with the best ratio between {goals}."
    if limits:
        why += f" It meets the study's {'limit' if len(study.constraints) == 1 else 'limits'}: {limits}."
    elif choice.rule in ("knee", "ratio"):
        why += " The study sets no limit; a budget or a target may call for another point."
    figures = f"{amount(THROUGHPUT, trial.metrics[THROUGHPUT])} in {amount(AREA, trial.metrics[AREA])}"
    return f"We recommend trial {trial.number}, with {_features(study, trial)}. It gives {figures}. {why}"


def _features(study: Study, trial: Trial) -> str:
    """The design's main resources in words, swept or not, then its other swept keys."""
    arch = study.arch(trial)
    matrix, vector, size = arch.matrix, arch.vector, arch.scratchpad.size_kb
    core = [
        f"a matrix unit of {matrix.rows} \N{MULTIPLICATION SIGN} {matrix.cols}",
        f"{counted(vector.slots, 'vector slot')} of {counted(vector.lanes, 'lane')}",
        f"{size / 1024:g} MB of scratchpad" if size % 1024 == 0 else f"{size:,g} KB of scratchpad",
    ]
    parts = core if arch.cores == 1 else [f"{arch.cores} cores (each with {listed(core)})"]
    rest = {key: value for key, value in trial.values.items() if key not in _IN_WORDS}
    text = listed([*parts, f"{arch.dma.bandwidth_gb_s:,g} GB/s to DRAM"])
    return f"{text} ({settings(rest)})" if rest else text


def nothing_feasible(study: Study) -> Iterator[Block]:
    if not study.designs:
        yield Text("The study has no finished trial yet. Run the sweep again to go on.", "lead")
        return
    tried = f"There is nothing to recommend: of {counted(len(study.designs), 'design')} tried, none is feasible."
    if miss := study.nearest_miss:
        yield Text(f"{tried} The nearest miss is trial {miss.number}: {settings(miss.values)}.", "lead")
        known = [limit for limit in study.constraints if limit.metric in miss.metrics]
        found = [
            f"Its {name_of(limit.metric)} is {amount(limit.metric, miss.metrics[limit.metric])}, which misses the "
            f"limit ({limit_text(limit)}) by {share(excess)}."
            for limit in known
            if (excess := limit.excess(miss.metrics[limit.metric])) > 0
        ]
        if len(known) < len(study.constraints):
            found.append("It was not simulated, so it may miss the other limits too.")
        yield Items([*found, "Relax the limits, or widen the space."])
    else:
        group = rejections(study)[0]
        yield Text(tried, "lead")
        yield Text(f"The most common reason, for {counted(len(group), 'design')}, is like this: {group[0].reason}")
    if study.warnings:
        yield Items(study.warnings, "cautions")


def _tiles(study: Study, trial: Trial) -> Tiles:
    metrics = dict.fromkeys([AREA, THROUGHPUT, "latency_s", "power_w", *(goal.metric for goal in study.objectives)])
    return Tiles([(capital(name_of(metric)), amount(metric, trial.metrics[metric])) for metric in metrics][:6])


def _nearly_as_fast(study: Study, trial: Trial) -> Trial:
    enough = (1 - NEARLY) * trial.metrics[THROUGHPUT]
    return min((other for other in study.front if other.metrics[THROUGHPUT] >= enough), key=lambda t: t.metrics[AREA])


def _frugal(study: Study, trial: Trial) -> Iterator[str]:
    """The best under a limit may have bought its last percent dearly."""
    other = _nearly_as_fast(study, trial)
    saved, kept = 1 - other.metrics[AREA] / trial.metrics[AREA], other.metrics[THROUGHPUT] / trial.metrics[THROUGHPUT]
    if saved >= max(0.03, 2 * (1 - kept)):
        yield f"Trial {other.number} gives {share(kept)} of this throughput in {share(saved)} less area."


def _cautions(study: Study) -> list[str]:
    cautions = []
    if hosted := grounds.host_notes(study):
        cautions.append(f"Part of {listed(hosted)} is left to the host, and that work is not in these figures.")
    if len(study.designs) < min(study.spec.trials, study.spec.space.size):
        cautions.append(f"The sweep has {len(study.designs):,} of the {study.spec.trials:,} trials that it asks for.")
    return [*cautions, *study.range_warnings(), *study.warnings]


def _alternatives(study: Study, chosen: Trial) -> Table:
    front = study.front
    picks = [
        ("recommended", chosen),
        ("smallest", min(front, key=lambda trial: trial.metrics[AREA])),
        (f"within {NEARLY:.0%}", _nearly_as_fast(study, chosen)),
        ("best per mm²", max(front, key=lambda trial: trial.metrics[THROUGHPUT] / trial.metrics[AREA])),
        *([("knee", bend.trial)] if (bend := study.knee()).rule == "knee" else []),
        ("fastest", max(front, key=lambda trial: trial.metrics[THROUGHPUT])),
    ]
    roles: dict[Trial, list[str]] = {}
    for role, trial in picks:
        if not (trial is chosen and role.startswith("within")):
            roles.setdefault(trial, []).append(role)
    trials = sorted(roles, key=lambda trial: trial.metrics[AREA])
    rows = [
        [
            capital(", ".join(roles[trial])),
            str(trial.number),
            *(
                amount(metric, trial.metrics[metric])
                + ("" if trial is chosen else f"\n{change(trial.metrics[metric] / chosen.metrics[metric] - 1)}")
                for metric in (AREA, THROUGHPUT)
            ),
            ", ".join(f"{key} {setting(value)}" for key, value in trial.values.items() if value != chosen.values[key]),
        ]
        for trial in trials
    ]
    header = ["", "Trial", "Area", "Throughput", "Where it differs"]
    return Table(header, rows, "<>>><", "All are on the front. Changes are from the recommended.", trials.index(chosen))
