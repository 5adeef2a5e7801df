"""A design's own operations, kernels and units: their values, their time and their faults."""

from pathlib import Path

import numpy as np
import pytest

import codesign as cd
from codesign.ir.expr import apply, operand
from codesign.ir.matching import arguments, expression
from tests.random_cases import Network, random_design, random_options, random_workload

pytestmark = pytest.mark.filterwarnings("ignore::codesign.CodesignWarning")
EXAMPLES = Path(__file__).parents[1] / "examples"
EXTENDED = cd.load_arch(EXAMPLES / "extensions.yaml")
NAMES = ("vector.operations.gelu", "vector.kernels.bias_relu", "units.pooler", "units.swish")
FP32 = {"matrix.dtype": "fp32"}
X = np.linspace(-6, 6, 64 * 64, dtype=np.float32).reshape(64, 64)


def only(*names, **keys):
    return EXTENDED.replace({f"{name}.present": name in names for name in NAMES} | keys)


def activation(kind):
    net = Network()
    x = net.input(64, 64)
    if kind == "gelu":  # as PyTorch exports it
        half, one, root = (net.constant(np.float32(n)) for n in (0.5, 1, 2**0.5))
        y = net.op("Mul", [net.op("Mul", [x, net.op("Add", [net.op("Erf", [net.op("Div", [x, root])]), one])]), half])
    else:
        y = net.op("Mul", [x, net.op("Sigmoid", [x])]) if kind == "silu" else net.op(kind, [x])
    return net.workload(y)


def values(net, arch):
    return next(iter(cd.run(cd.compile(net, arch), {"v0": X}).values()))


def vector_cycles(net, arch):
    simulated, estimated = (
        r.layers["vector_cycles"].sum() for r in (cd.simulate(cd.compile(net, arch)), cd.estimate(net, arch))
    )
    assert estimated == pytest.approx(simulated, rel=0.05)
    return simulated


@pytest.mark.parametrize(
    "text, pattern, found",
    [
        ("(y * 0.5) * (erf(y * 0.70710678) + 1)", "0.5 * x * (1 + erf(x / sqrt(2)))", ["y"]),
        ("(x + y) / (1 + exp(-(x + y)))", "x * sigmoid(x)", ["x + y"]),
        ("y - x * z", "x - y * z", ["y", "x", "z"]),
        ("x * sigmoid(y)", "x * sigmoid(x)", None),
        ("min(max(x, 0), 1e6)", "max(x, 0)", None),
        ("x * sigmoid(1.702 * x)", "0.5 * x * (1 + erf(x / sqrt(2)))", None),
        ("0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x**3)))", "0.5 * x * (1 + erf(x / sqrt(2)))", None),
    ],
)
def test_a_pattern_matches_the_same_function_in_any_form_and_no_other(text, pattern, found):
    assert arguments(expression(text), expression(pattern)) == (found and tuple(map(expression, found)))


def test_a_pattern_takes_in_as_much_as_it_can():
    inner = apply("exp", operand(0))
    assert arguments(apply("max", apply("max", inner, 0.0), 0.0), expression("max(x, 0)")) == (inner,)


def test_an_operation_computes_its_meaning():
    net, arch = activation("gelu"), only(NAMES[0], **FP32)
    np.testing.assert_allclose(values(net, arch), X / (1 + np.exp(-1.702 * X)), atol=1e-6)
    check = cd.verify(net, arch)
    assert check.ok
    assert 1e-3 < check.quantization_error < 1e-2
    assert cd.verify(net, arch.replace({"vector.operations.gelu.meaning": None})).quantization_error < 1e-6


def test_an_operation_takes_one_slot_and_its_own_latency_and_energy():
    net, arch = activation("gelu"), only(NAMES[0], **FP32)
    (routine,) = set(cd.compile(net, arch).tables.routines)
    assert (routine.interval, routine.operations[1]) == (2 * routine.unroll, 3 * routine.unroll)  # one port
    slower = set(cd.compile(net, arch.replace({"vector.operations.gelu.latency": 25})).tables.routines).pop()
    assert slower.loop_cycles >= routine.loop_cycles + 19
    assert vector_cycles(net, only(**FP32)) > 2.5 * vector_cycles(net, arch)
    hungry = arch.replace({"vector.operations.gelu.energy_pj": 2})
    for result in (cd.estimate, lambda *job: cd.simulate(cd.compile(*job))):
        assert result(net, hungry).energy_j - result(net, arch).energy_j == pytest.approx(64 * 64 * 2e-12, rel=0.05)


def test_an_operation_of_several_operands_inside_a_reduction():
    net = Network()
    gap = net.op("Sub", [net.input(9, 40), net.input(9, 40)])
    y = net.op("ReduceSum", [net.op("Abs", [gap]), net.constant(np.array([1]))], (9, 1))
    arch = only(**FP32).replace({"vector.operations.distance": {"pattern": "abs(x - y)", "area_um2": 90}})
    assert "custom0" in cd.compile(net.workload(y), arch).listing().partition("routine 0:")[2]
    assert cd.verify(net.workload(y), arch)


@pytest.mark.parametrize("rate, cycles_a_vector", [(8, 9), (24, 3), (1000, 1)])
def test_a_pooling_unit_takes_the_time_of_its_rate(rate, cycles_a_vector):
    net = Network()
    x = net.conv(net.input(1, 4, 34, 34), 16)
    y = net.op("MaxPool", [x], (1, 16, 32, 32), kernel_shape=(3, 3))
    net = net.workload(net.conv(y, 4))
    arch = only(NAMES[2], **{"units.pooler.elements_per_cycle": rate, "vector.slots": 1})
    for result in (cd.estimate(net, arch), cd.simulate(cd.compile(net, arch))):
        (cycles,) = result.layers.query("kind == 'pool'")["vector_cycles"]
        assert cycles == pytest.approx(16 * 32 * 32 / 8 * cycles_a_vector, rel=0.05)
    assert cd.verify(net, arch)


@pytest.mark.parametrize("kind, keys", [("AveragePool", {"kernel_shape": (3, 3)}), ("GlobalAveragePool", {})])
def test_a_pooling_unit_takes_averages(kind, keys):
    net = Network()
    y = net.op(kind, [net.conv(net.input(1, 4, 12, 12), 16)], (1, 16, 10, 10) if keys else (1, 16, 1, 1), **keys)
    assert "pooler" in {routine.unit for routine in cd.compile(net.workload(y), only(NAMES[2])).tables.routines}


@pytest.mark.parametrize("dtype", ["int8", "fp32"])
def test_an_activation_unit_takes_only_its_own_function(dtype):
    plain, arch = (only(*names, **{"matrix.dtype": dtype}) for names in ((), NAMES[3:]))
    assert vector_cycles(activation("silu"), arch) - 64 * 64 / 8 in range(4, 80, 4)  # and a latency a tile
    assert vector_cycles(activation("silu"), plain) > 3 * 64 * 64 / 8
    assert vector_cycles(activation("Tanh"), arch) == vector_cycles(activation("Tanh"), plain)
    assert cd.verify(activation("silu"), arch)


def test_a_slow_unit_is_left_idle_and_that_is_said():
    arch = only(NAMES[3], **{"units.swish.elements_per_cycle": 1})
    with pytest.warns(cd.CodesignWarning, match="makes no use of units.swish"):
        assert vector_cycles(activation("silu"), arch) == vector_cycles(activation("silu"), only())


def rectified():
    net = Network()
    return net.workload(net.op("Relu", [net.conv(net.input(1, 8, 12, 12), 16)]))


def with_bundles(change):
    (kernel,) = EXTENDED.vector.kernels
    return only(NAMES[1], **{"vector.kernels.bias_relu.bundles": change(list(kernel.bundles))})


def test_a_handwritten_kernel_is_what_runs():
    net, arch = rectified(), only(NAMES[1])
    assert {routine.kernel for routine in cd.compile(net, arch).tables.routines} == {"bias_relu"}
    assert cd.verify(net, arch).max_error == 0
    wrong = cd.verify(net, with_bundles(lambda bundles: [text.replace("max real", "min real") for text in bundles]))
    assert (wrong.ok, wrong.first_difference) == (False, "Conv_v3")
    padded = with_bundles(lambda b: [*b[:-1], *(f"idle{i} = move kept | more{i} = move kept" for i in range(6)), b[-1]])
    assert vector_cycles(net, padded) > 2 * vector_cycles(net, arch)
    assert cd.verify(net, padded)


@pytest.mark.parametrize(
    "item, text, kind, message",
    [
        (3, "early = neg sum", cd.InfeasibleError, "item 4: 'sum' is not ready until item 6"),
        (3, "a = load x | b = load y", cd.InfeasibleError, "item 4: a bundle of this unit holds 2 operations, 1 load"),
        (8, "kept = tanh real", cd.InfeasibleError, "Add it to vector.special"),
        (8, "kept = gelu real", cd.InfeasibleError, "has no operation 'gelu'"),
        (8, "kept = maxx real, 0", cd.CodesignError, "item 9: .* Did you mean 'max'"),
        (8, "kept = max real", cd.CodesignError, "takes 2 operands, not 1"),
        (8, "kept = max rael, 0", cd.CodesignError, "'rael' is no number"),
        (8, "real = max real, 0", cd.CodesignError, "has a value already"),
        (8, "max real, 0", cd.CodesignError, "is no operation"),
        (0, "scale = load w", cd.CodesignError, "the pattern has no 'w'"),
        (9, "nop", cd.CodesignError, "must store one named value"),
    ],
)
def test_the_faults_of_a_kernel_are_named_even_if_nothing_uses_it(item, text, kind, message):
    arch = with_bundles(lambda bundles: [*bundles[:item], text, *bundles[item + 1 :]])
    with pytest.raises(cd.CodesignError, match=message) as caught:
        cd.estimate(activation("Tanh"), arch)
    assert caught.type is kind


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(s, marks=pytest.mark.slow) for s in range(8, 32))])
def test_random_networks_on_extended_designs_run_from_their_files(seed, tmp_path):
    keys = {"vector.kernels": EXTENDED.to_dict()["vector"]["kernels"], "units": EXTENDED.to_dict()["units"]}
    keys["vector.operations.curve"] = {"pattern": "tanh(x)", "meaning": "x / sqrt(1 + x * x)", "area_um2": 1}
    keys["vector.operations.gap"] = {"pattern": "exp(x - y)", "latency": 11, "area_um2": 1}
    net, arch = random_workload(seed), random_design(seed, ("int8", "fp32")[seed % 2]).replace(keys)
    check = cd.verify(net, arch, random_options(seed), seed=seed)
    assert check.ok, check
    inputs = net.sample_inputs(seed)
    program = cd.compile(net, arch, calibration=[inputs])
    program.save(tmp_path / "program.cdp")
    loaded = cd.load_program(tmp_path / "program.cdp")
    assert (loaded.listing(), cd.simulate(loaded).to_dict()) == (program.listing(), cd.simulate(program).to_dict())
    np.testing.assert_equal(cd.run(loaded, inputs), cd.run(program, inputs))


def test_presence_is_an_axis_of_a_parallel_sweep(tmp_path):
    trials = cd.sweep(EXAMPLES / "extension_study.yaml", tmp_path, jobs=2, progress=False, report=False).trials
    table = trials.set_index(["vector.operations.gelu.present", "units.pooler.present"])
    neither, pooler, gelu = (table.loc[key] for key in ((False, False), (False, True), (True, False)))
    assert pooler["area_mm2"] - neither["area_mm2"] == pytest.approx(0.02)
    assert gelu["area_mm2"] - neither["area_mm2"] == pytest.approx(8 * 1500e-6)
    assert pooler["resnet18.cycles"] < neither["resnet18.cycles"] == gelu["resnet18.cycles"]
    assert gelu["bert_base.cycles"] < neither["bert_base.cycles"]
