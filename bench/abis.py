#!/usr/bin/env python3
"""Times yardstick.cpp on Baton, built for each ABI in turn, and prints median microseconds as a Markdown table."""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from peers import Library, built
from placed import run
from yardstick import HERE

CASES = ["pingpong:8", "stream:8", "allreduce:8", "pingpong:2097152"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="after `make bench`")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    launcher = [str(options.build / "bin/baton"), "run"]
    abis = [
        Library("Standard", launcher, options.build / "bench/yardstick"),
        Library("MPICH", launcher, built(HERE / "yardstick.cpp", "mpich")),
        Library("Open MPI", launcher, built(HERE / "yardstick.cpp", "ompi")),
    ]
    samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for abi in abis * options.rounds:
        for name, microseconds, place in run(abi, 2, []) + run(abi, 2, CASES):
            samples[name, place][abi.name].append(microseconds)
    print(f"| Case | Placement | {' | '.join(abi.name for abi in abis)} |\n|---|---|--:|--:|--:|")
    for (name, place), times in samples.items():
        if len(times) == len(abis):
            print(f"| {name} | {place} | {' | '.join(f'{statistics.median(times[abi.name]):.3f}' for abi in abis)} |")


if __name__ == "__main__":
    main()
