"""Compile a network, run it, and hold its values against the original model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from codesign.api import OptionsLike, kernels_for, program_for
from codesign.arch import Arch
from codesign.calibration import calibrate
from codesign.errors import CodesignError
from codesign.frontend import Workload
from codesign.isa.checker import check_program
from codesign.lowering.reference import evaluate_kernels
from codesign.mapping.options import Options
from codesign.sim.functional import run

# How far a program may be from the reference, as a share of an output's largest value. In fp32 only the order of
# sums differs. In a narrow type that can move a value across a rounding edge, and the step then travels on.
TOLERANCE = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 4e-2, "int8": 4e-2, "fp8": 0.15, "int4": 0.3}


@dataclass(frozen=True)
class Check:
    """Errors are the largest over all outputs, each as a share of that output's largest magnitude."""

    ok: bool
    max_error: float  # against a reference at the compiled precision
    quantization_error: float  # against the original model
    tolerance: float
    notes: list[str]
    first_difference: str | None = None  # the first layer that differs from the reference

    def __bool__(self) -> bool:
        return self.ok


def verify(
    net: Workload,
    arch: Arch,
    options: OptionsLike = None,
    inputs: Mapping[str, np.ndarray] | None = None,
    seed: int = 0,
) -> Check:
    """Also proves the program's waits enough. What is missing (inputs, weights, calibration) is seeded."""
    parsed, notes = Options.parse(options), []
    kernels = kernels_for(net, arch, parsed)
    supplied = net.seed_missing(seed)
    if not isinstance(inputs, Mapping | None):
        raise CodesignError(f"the inputs are a dict of arrays by name, not a {type(inputs).__name__}.")
    if inputs is None:
        inputs = net.sample_inputs(seed)
        notes.append(f"The inputs were seeded (seed {seed}).")
    if seeded := len(supplied.keys() - inputs.keys()):
        notes.append(f"{seeded} weights that the model does not hold were seeded (seed {seed}).")
    given = {name: value for name, value in inputs.items() if name not in supplied}
    supplied |= {name: np.asarray(value) for name, value in inputs.items() if name in supplied}
    if kernels.ranges:
        notes.append("The scales were calibrated on the same inputs.")
    program = program_for(net, arch, parsed, [given] if kernels.ranges else None, supplied)
    check_program(program)
    actual = run(program, given, order_seed=seed)
    from_original = error = largest_error(actual, net.reference(given, supplied))
    if arch.matrix.weight_type != "fp32":
        error = largest_error(actual, evaluate_kernels(kernels, given, program.supplied))
    tolerance = TOLERANCE[arch.matrix.dtype]
    return Check(error <= tolerance, error, from_original, tolerance, notes)


def quantization_error(net: Workload, arch: Arch, options: OptionsLike = None, seed: int = 0) -> float:
    """What the design's data types alone cost, against the original model. It runs no program."""
    kernels, supplied = kernels_for(net, arch, Options.parse(options)), net.seed_missing(seed)
    given = {name: value for name, value in net.sample_inputs(seed).items() if name not in supplied}
    ranges = calibrate(net.graph, kernels.ranges, [given], supplied)
    return largest_error(evaluate_kernels(kernels, given, supplied | ranges), net.reference(given, supplied))


def largest_error(actual: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]) -> float:
    worst = 0.0
    for name, values in expected.items():
        want, got = np.asarray(values).astype(np.float64), np.asarray(actual[name]).astype(np.float64)
        finite = np.isfinite(want)
        if want.shape != got.shape or not np.array_equal(want[~finite], got[~finite], equal_nan=True):
            return float("inf")
        gap = float(np.abs(got[finite] - want[finite]).max(initial=0))
        worst = max(worst, gap / (float(np.abs(want[finite]).max(initial=0)) or 1.0) if gap == gap else float("inf"))
    return worst
