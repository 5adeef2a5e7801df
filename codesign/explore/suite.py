"""A study's networks, and the evaluator that compiles and simulates them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from codesign.errors import CodesignError, CodesignWarning
from codesign.explore.jobs import Job
from codesign.explore.spec import BATCH, StudySpec, StudyWorkload

if TYPE_CHECKING:
    from codesign.frontend import Recipe, Workload

MAX_BATCHES = 64  # each is a workload of its own, loaded before the sweep starts


class Suite:
    """Loads workloads for `read_study`, and keeps them for the workers."""

    def __init__(self) -> None:
        self._recipes: dict[tuple[str, int | None], Recipe] = {}

    def load(self, model: Any, folder: Path, options: dict[str, Any], batches: tuple[int, ...]) -> StudyWorkload:
        from codesign.frontend import bundled_workloads

        if len(batches) > MAX_BATCHES:
            raise CodesignError(f"the space has over {MAX_BATCHES} batch sizes. Sweep fewer, as with `log: true`.")
        source = None
        if isinstance(model, str | os.PathLike):
            bundled = isinstance(model, str) and model in (each.name for each in bundled_workloads())
            path = folder / os.path.expanduser(model)
            # A bare word that is no file is left as it is, to be answered with the nearest bundled name.
            is_path = not bundled and (os.path.exists(path) or path.suffix or len(Path(model).parts) > 1)
            model = source = os.path.abspath(path) if is_path else os.fspath(model)
        net = _load(model, options, 1 if batches else None)
        for batch in batches or (None,):
            with warnings.catch_warnings(action="ignore", category=CodesignWarning):
                sized = net if batch in (None, 1) else _load(model, options, batch)
            self._recipes[net.fingerprint, batch] = sized.recipe()
        return StudyWorkload(
            net.name, source, 1.0, options, net.fingerprint, net.macs, net.samples, net.dims.get(BATCH), net.notes
        )

    def evaluator(self, spec: StudySpec) -> Compiler:
        from codesign import api

        return Compiler(api.MODEL_VERSION, {each.name: each.fingerprint for each in spec.workloads}, self._recipes)


@dataclass
class Compiler:
    """The `Evaluator` of a real sweep. It carries its networks, so a worker needs no file."""

    model_version: int
    fingerprints: dict[str, str]
    recipes: dict[tuple[str, int | None], Recipe]
    _loaded: dict[tuple[str, int | None], Workload] = field(default_factory=dict)

    def warm_up(self) -> None:
        from codesign import api

        api.warm_up()

    def prepare(self) -> None:
        from codesign import api

        if self.model_version != api.MODEL_VERSION:
            raise CodesignError(
                f"A worker has version {api.MODEL_VERSION} of the cost model, and the sweep has version "
                f"{self.model_version}. Install the same codesign on every worker."
            )

    def estimate(self, job: Job) -> Mapping[str, Any]:
        from codesign import api

        return api.estimate(self._net(job), job.arch, job.options).to_dict(layers=False)

    def simulate(self, job: Job) -> Mapping[str, Any]:
        from codesign import api

        return api.simulate(api.compile(self._net(job), job.arch, job.options)).to_dict()

    def _net(self, job: Job) -> Workload:
        key = self.fingerprints[job.workload], job.batch
        if key not in self._loaded:
            self._loaded[key] = self.recipes[key].load()
        return self._loaded[key]


def reload_workload(workload: StudyWorkload, batch: int | None) -> Workload:
    if workload.model is None:
        raise CodesignError(f"Workload {workload.name} was given in memory, so the study cannot load it again.")
    options = workload.options | {"name": workload.name}
    with warnings.catch_warnings(action="ignore", category=CodesignWarning):  # the study has them as notes
        net = _load(workload.model, options, None if batch is None else 1)
        if net.fingerprint != workload.fingerprint:
            raise CodesignError(f"{workload.model} has changed since the study ran. Restore it, or sweep again.")
        return net if batch in (None, 1) else _load(workload.model, options, batch)


def _load(model: Any, options: Mapping[str, Any], batch: int | None) -> Workload:
    from codesign.frontend import load_workload

    if batch is None:
        return load_workload(model, **options)
    return load_workload(model, **{**options, "dims": {**options.get("dims", {}), BATCH: batch}})
