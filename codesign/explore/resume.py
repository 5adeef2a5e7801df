"""Decides whether new results may join old ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from codesign.errors import CodesignError
from codesign.explore.space import canonical
from codesign.explore.spec import BATCH, StudySpec, default_values


def identity(spec: StudySpec, model_version: int) -> dict[str, Any]:
    """All that a design's results depend on, besides its swept values."""
    return {
        "model_version": model_version,
        "workloads": {each.name: [each.fingerprint, each.options] for each in spec.workloads},
        "base": {key: value for key, value in spec.base_values.items() if key not in ("name", BATCH)},
    }


def check_same(old: Mapping[str, Any], new: Mapping[str, Any], place: str, remedy: str) -> None:
    if changes := list(_changes(old, new)):
        listed = "".join(f"\n  {change}" for change in changes[:10])
        raise CodesignError(
            f"{place} holds results that cannot be mixed with new ones, because:{listed}\n"
            f"Undo the change, or {remedy}. The old results still load and report."
        )


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    same_model = old["model_version"] == new["model_version"]
    if not same_model:
        yield f"codesign's cost model changed from version {old['model_version']} to {new['model_version']}"
    before, after = old["workloads"], new["workloads"]
    yield from (f"workload {name} was removed" for name in before if name not in after)
    for name, (fingerprint, options) in after.items():
        if name not in before:
            yield f"workload {name} was added"
        elif before[name][0] != fingerprint and before[name][1] != options:
            yield f"the settings of workload {name} changed from {canonical(before[name][1])} to {canonical(options)}"
        elif before[name][0] != fingerprint:
            yield f"the model of workload {name} changed"
    # A key that the earlier version lacked behaved as its default does, or the cost model's version would differ.
    defaults = default_values()
    for key in {**old["base"], **new["base"]} if same_model else ():
        was, now = (canonical(side["base"].get(key, defaults.get(key, "default"))) for side in (old, new))
        if was != now:
            yield f"{key} changed from {was} to {now}"
