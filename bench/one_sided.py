#!/usr/bin/env python3
"""Times one-sided operations under Baton and its peers in turn, and prints a Markdown table of microseconds."""

import argparse
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from peers import libraries


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baton", type=Path)
    parser.add_argument("memories", nargs="*", default=["allocate", "alloc_mem", "malloc"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()

    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for library in libraries(Path(__file__).with_suffix(".cpp"), options.baton, 2) * options.rounds:
        done = library.run(2, options.memories, seconds=20)
        if done.returncode != 0:  # a peer's figures up to its failure still count
            print(f"{library.name} ended with status {done.returncode}", file=sys.stderr)
            if library.name == "Baton":
                return 1
        for words in map(str.split, done.stdout.splitlines()):
            if len(words) == 2 and words[0].count("/") == 2:
                samples[words[0]][library.name].append(float(words[1]))

    print("| Memory | Operation | Bytes | Baton | Fastest peer | Ratio |\n|---|---|--:|--:|--:|--:|")
    for case, times in samples.items():
        medians = {library: statistics.median(each) for library, each in times.items()}
        own = medians.pop("Baton")
        time, peer = min((time, peer) for peer, time in medians.items())
        print("|", " | ".join(case.split("/")), f"| {own:.3g} | {time:.3g} ({peer}) | {time / own:.2f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
