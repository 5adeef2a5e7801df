"""Time `simulate` beside SCALE-Sim on the same layers, in one run, in CPU seconds and with start-up excluded.

    python -m venv peers && peers/bin/pip install scalesim "numpy<2.4"
    python benchmarks/scalesim_speed.py peers/bin/python

SCALE-Sim works out every SRAM and DRAM address of every cycle, which codesign does not: the ratio is that of getting a
cycle count, not of equal work.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import codesign as cd

LAYERS = (
    {"h": 16, "w": 16, "c": 128, "k": 128, "r": 3, "s": 3},
    {"h": 28, "w": 28, "c": 128, "k": 128, "r": 1, "s": 1},
)
MEMORIES = "".join(
    f"{name}SramSzkB: 256\n{name}Offset: {10**7 * i}\n" for i, name in enumerate(("Ifmap", "Filter", "Ofmap"))
)
BANKS = "".join(
    f"{name}CustomLayout: False\n{name}SRAMBankBandwidth: 10\n{name}SRAMBankNum: 10\n{name}SRAMBankPort: 2\n"
    for name in ("Ifmap", "Filter")
)
CONFIG = f"""[general]
run_name = peer
[architecture_presets]
ArrayHeight: 32
ArrayWidth: 32
Dataflow: ws
ReadRequestBuffer: 32
WriteRequestBuffer: 32
{MEMORIES}[layout]
{BANKS}[sparsity]
SparsitySupport: false
[run_presets]
InterfaceBandwidth: CALC
UseRamulatorTrace: False
"""
SCALESIM = """
import time
from scalesim.scale_sim import scalesim
peer = scalesim(save_disk_space=True, verbose=False, config="chip.cfg", topology="layer.csv", layout="layout.csv")
start = time.process_time()
peer.run_scale(top_path="out")
print(time.process_time() - start)
"""
REPEATS = 20


def peer_seconds(python: str, layer: dict[str, int]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "chip.cfg").write_text(CONFIG)
        Path(folder, "layer.csv").write_text("name,\nlayer,{h},{w},{r},{s},{c},{k},1,\n".format(**layer))
        Path(folder, "layout.csv").write_text("name,\n")
        run = subprocess.run([python, "-c", SCALESIM], cwd=folder, capture_output=True, text=True, check=True)
    return float(run.stdout.split()[-1])


def main(python: str) -> None:
    arch = cd.load_arch("edge").replace({"matrix.overlap": False, "scratchpad.size_kb": 768})
    for layer in LAYERS:
        net = cd.load_workload("conv", dims={"batch": 1, "stride": 1, "pad": 0, **layer})
        cd.simulate(cd.compile(net, arch))
        start = time.process_time()
        programs = [cd.compile(net, arch) for _ in range(REPEATS)]
        compiled = time.process_time()
        for program in programs:
            cd.simulate(program)
        simulating, both = (time.process_time() - compiled) / REPEATS, (time.process_time() - start) / REPEATS
        peer = peer_seconds(python, layer)
        print(f"{layer}: SCALE-Sim {peer:.1f} s")
        print(f"  simulate {simulating * 1e3:.2f} ms, {peer / simulating:,.0f} times as fast")
        print(f"  with compile {both * 1e3:.2f} ms, {peer / both:,.0f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
