"""Over random designs: `estimate` against `simulate`, and whether doubling a resource ever costs cycles.

python benchmarks/consistency.py [DESIGNS [NETWORKS_A_DESIGN]]
"""

import sys
from collections import defaultdict

import numpy as np
from designs import NETWORKS, random_designs

import codesign as cd

DOUBLED = ("scratchpad.size_kb", "matrix.accumulator_rows", "dma.bandwidth_gb_s", "vector.slots", "vector.registers")


def main(count: int = 200, each: int = len(NETWORKS)) -> None:
    nets = [cd.load_workload(name) for name in NETWORKS]
    errors, changes = defaultdict(list), defaultdict(list)
    for number, arch in enumerate(random_designs(count, seed=4)):
        for net in (nets[(number * each + i) % len(nets)] for i in range(each)):
            result = cd.simulate(cd.compile(net, arch))
            if result.bound_cycles > result.cycles:
                sys.exit(f"{net.name} beats its bound on design {number}")
            errors[net.name].append(abs(cd.estimate(net, arch).cycles / result.cycles - 1))
            for key in DOUBLED:
                larger = cd.simulate(cd.compile(net, arch.replace({key: 2 * arch.get(key)})))
                changes[key].append((larger.cycles / result.cycles - 1, net.name, number))
    errors["all"] = [error for own in errors.values() for error in own]
    print("| Network | Runs | Mean error | 95th percentile | Worst |\n|---|---|---|---|---|")
    for name, own in errors.items():
        print(f"| {name} | {len(own)} | {np.mean(own):.1%} | {np.percentile(own, 95):.1%} | {max(own):.1%} |")
    print("\n| Doubled | Runs | More than 2% slower | Worst |\n|---|---|---|---|")
    for key, own in changes.items():
        worst, name, number = max(own)
        print(f"| `{key}` | {len(own)} | {sum(c[0] > 0.02 for c in own)} | {worst:+.1%} ({name}, design {number}) |")
    for key, own in changes.items():
        print(*(f"{key}: {change:+.1%} ({name}, design {i})\n" for change, name, i in own if change > 0.02), end="")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
