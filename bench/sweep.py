#!/usr/bin/env python3
"""Looks for cliffs: odd sizes, unaligned and fresh buffers, under Baton and its peers in turn.

Prints a Markdown table of the fastest peer's time divided by Baton's. n marks a case whose cores shared a die.
"""

import argparse
from pathlib import Path

from peers import libraries
from placed import compare, summary

OPERATIONS = ["relay", "exchange", "bcast", "allreduce", "alltoall"]
BUFFERS = ["aligned", "unaligned", "fresh"]
SIZES = [24, 120, 600, 3000, 12_000, 40_000, 70_000, 150_000, 600_000, 1_500_000, 6_000_000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baton", type=Path)
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--buffers", nargs="+", choices=BUFFERS, default=BUFFERS)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = [f"{operation}:{buffers}" for operation in options.operations for buffers in options.buffers]
    cases = [f"{row}:{size}" for row in rows for size in options.sizes]
    everyone = libraries(Path(__file__).with_suffix(".cpp"), options.baton, options.ranks)
    results = compare(everyone, options.ranks, cases, options.rounds)

    print("| Bytes |", " | ".join(f"{size:,}" for size in options.sizes), "|\n|---|" + "--:|" * len(options.sizes))
    for row in rows:
        found = (results[f"{row}:{size}"] for size in options.sizes)
        cells = (f"{each[0].ratio:.2f}{' n' * (each[0].placement == 'near')}" if each else "" for each in found)
        print(f"| {row.replace(':', ', ')} |", " | ".join(cells), "|")
    print("\n" + summary(results))


if __name__ == "__main__":
    main()
