"""What narrow types do to real models: python -m benchmarks.accuracy [quantised | minilm | run]

It needs the `dev` and `tflite` extras and the shared models, and downloads MiniLM.
"""

import sys
import tempfile
import time
import warnings

import numpy as np

import codesign as cd
from tests import quantised_cases as cases

FORMATS = {
    "fp16": ({"matrix.dtype": "fp16"}, None),
    "bf16": ({"matrix.dtype": "bf16"}, None),
    "W8A16": ({"matrix.dtype": "bf16", "matrix.weight_dtype": "int8"}, None),
    "int8": ({}, None),
    "int8, `wide: [norm]`": ({}, {"wide": ["norm"]}),
    "fp8": ({"matrix.dtype": "fp8"}, None),
    "mxfp8": ({"matrix.dtype": "mxfp8"}, None),
    "W4A16": ({"matrix.dtype": "bf16", "matrix.weight_dtype": "int4"}, None),
    "W4A8": ({"matrix.weight_dtype": "int4"}, None),
    "int8, 2:4": ({"matrix.sparsity": "2:4"}, None),
    "int4": ({"matrix.dtype": "int4"}, None),
}


def row(name, layers, ours, theirs):
    whole = (f"{np.mean(steps <= 2):.1%} (worst {steps.max()})" for steps in (ours, theirs))
    steps = np.concatenate(layers)
    print(f"| {name} | {len(layers)} | {steps.max()} | {np.mean(steps == 0):.2%} | {' | '.join(whole)} |", flush=True)


def quantised():
    print("| Model | Layers | Worst layer, steps | Equal | Outputs within 2 steps | Its runtime's two kernel sets |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in cases.MLPERF_TINY:
            row(f"MLPerf Tiny `{name}`", list(cases.litert_layers(name, folder)), *cases.litert_whole(name, 64))
        for form in ("QDQ", "QOperator"):
            model, samples = cases.resnet8(folder, form)
            layers = list(cases.onnxruntime_layers(model, samples[:4]))
            row(f"ResNet-8, {form}", layers, *cases.onnxruntime_whole(model, samples))


def minilm():
    model = cases.MiniLM()
    print("| Format | Mean cosine | Lowest | Cycles | DRAM bytes |\n|---|---|---|---|---|")
    for name, (keys, options) in FORMATS.items():
        cosines = model.cosines(keys, options)
        result = cd.simulate(cd.compile(model.net, cases.EDGE.replace(keys), options))
        figures = f"{cosines.mean():.5f} | {cosines.min():.5f} | {result.cycles:,} | {result.dram_bytes:,}"
        print(f"| {name} | {figures} |", flush=True)


def run():
    net = cd.load_workload("resnet50")
    inputs = net.sample_inputs() | net.seed_missing()
    program = cd.compile(net, cases.EDGE, calibration=[inputs])
    cd.verify(cd.load_workload("conv"), cases.EDGE)  # loads the Numba code
    start = time.perf_counter()
    net.reference(net.sample_inputs(), net.seed_missing())
    middle = time.perf_counter()
    cd.run(program, inputs)
    ours, theirs = time.perf_counter() - middle, middle - start
    print(f"int8 ResNet-50: run takes {ours:.1f} s, {ours / theirs:.0f} times onnxruntime's load and run in fp32")


if __name__ == "__main__":
    warnings.simplefilter("ignore", cd.CodesignWarning)
    for part in (quantised, minilm, run):
        if sys.argv[1:] in ([], [part.__name__]):
            part()
