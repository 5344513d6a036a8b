#!/usr/bin/env python3
"""Times yardstick.cpp under Baton and its peers in turn, and prints a Markdown table.

A row gives median microseconds for one case and core placement, and the fastest peer's time divided by Baton's.
Groups of cases and their targets are in targets.txt. Exits with 1 if Baton misses one.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from peers import libraries
from placed import compare

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Case:
    ranks: int
    name: str
    near_target: float
    far_target: float

    @staticmethod
    def parse(word: str) -> "Case":
        label, _, targets = word.partition("=")
        near, _, far = (targets or "1").partition("/")
        count, _, name = label.partition("x")
        ranks, name = (int(count), name) if count.isdigit() else (2, label)
        return Case(ranks, name, float(near), float(far or near))


def cases_named(words: list[str]) -> list[Case]:
    groups: dict[str, list[str]] = defaultdict(list)
    for line in (HERE / "targets.txt").read_text().splitlines():
        group, *members = line.partition("#")[0].split() or [""]
        groups[group] += members
    known = {member.partition("=")[0]: [member] for members in groups.values() for member in members} | groups
    return [Case.parse(member) for word in words or groups for member in known.get(word, [word])]


def report(baton: Path, cases: list[Case], rounds: int) -> int:
    """Prints the rows of cases that have one number of ranks, and returns how many targets they miss."""
    ranks, timed = cases[0].ranks, [case.name for case in cases if case.name != "startup"]
    everyone = libraries(HERE / "yardstick.cpp", baton, ranks)
    results = compare(everyone, ranks, timed, rounds) if timed else {}
    if len(timed) != len(cases):
        results |= compare(everyone, ranks, [], rounds)

    missed = 0
    for case in cases:
        missed += not results[case.name]
        for result in results[case.name]:
            target = case.far_target if result.placement == "far" else case.near_target
            missed += result.ratio < target
            cells = (
                f"{result.placement} | {result.peer} | {result.peer_time:.3f} | {result.own:.3f} | {result.ratio:.2f}"
            )
            print(f"| {case.name} | {ranks} | {cells} | {target:g}{', missed' * (result.ratio < target)} |")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baton", type=Path)
    parser.add_argument("cases", nargs="*", help="groups, or [RANKSx]CASE[:SIZE][=TARGET[/FAR]]; by default, all")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_intermixed_args()
    by_ranks: dict[int, list[Case]] = defaultdict(list)
    for case in cases_named(options.cases):
        by_ranks[case.ranks].append(case)
    print(
        "| Case | Ranks | Placement | Fastest peer | Peer | Baton | Ratio | Target |\n|---|--:|---|---|--:|--:|--:|--:|"
    )
    return int(sum(report(options.baton, cases, options.rounds) for cases in by_ranks.values()) != 0)


if __name__ == "__main__":
    sys.exit(main())
