#!/usr/bin/env python3
"""Times every collective under Baton and its peers in turn, and prints a Markdown table.

A cell gives Baton's microseconds and, in brackets, the fastest peer's time divided by Baton's. It uses the core
placement that all libraries were seen in most often: n where the two cores shared a die, f where they did not.
"""

import argparse
from pathlib import Path

from peers import libraries
from placed import Result, compare, summary

NAMES = ["barrier", "bcast", "gather", "gatherv", "scatter", "scatterv", "allgather", "allgatherv", "alltoall"]
NAMES += ["alltoallv", "alltoallw", "reduce", "allreduce", "reduce_scatter", "reduce_scatter_block", "scan", "exscan"]
NAMES += ["neighbor_allgather", "neighbor_alltoall"]
FORMS = {"blocking": "", "nonblocking": "i", "persistent": "p"}
SIZES = {"8 B": 8, "4 KiB": 4 << 10, "256 KiB": 256 << 10, "4 MiB": 4 << 20}
MARKS = {"near": " n", "far": " f", "any": ""}


def cell(result: Result) -> str:
    return f"{result.own:.{2 if result.own < 100 else 0}f} ({result.ratio:.1f}{MARKS[result.placement]})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baton", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES, help="collectives, or 'exposed'; by default, all")
    parser.add_argument("--form", choices=FORMS, default="blocking")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    names = [FORMS[options.form] + name for name in options.names]
    cases = [f"{name}:{size}" for name in names for size in SIZES.values() if size == 8 or "barrier" not in name]

    everyone = libraries(Path(__file__).with_suffix(".cpp"), options.baton, options.ranks)
    if options.form == "persistent":  # it crashes in some of them
        everyone = [library for library in everyone if library.name != "Intel MPI"]
    results = compare(everyone, options.ranks, cases, options.rounds)

    print("| Collective |", " | ".join(SIZES), "|\n|---|" + "--:|" * len(SIZES))
    for name in names:
        row = (results.get(f"{name}:{size}") for size in SIZES.values())
        print(f"| {name} |", " | ".join(cell(each[0]) if each else "" for each in row), "|")
    print("\n" + summary(results))


if __name__ == "__main__":
    main()
