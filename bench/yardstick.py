#!/usr/bin/env python3
"""Times yardstick.cpp under Baton and its peers in turn, and prints a Markdown table.

A row gives median microseconds for one case and core placement, and the fastest peer's time divided by Baton's.
Groups of cases and their targets are in targets.txt. Exits with 1 if Baton misses one.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from peers import Library, libraries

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


def run(library: Library, ranks: int, names: list[str]) -> list[tuple[str, float, str]]:
    """Rows of case, microseconds and placement. With no names, it times an empty job."""
    start = time.perf_counter()
    done = library.run(ranks, names, seconds=10 + 2 * len(names))
    elapsed = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{library.name} ended with status {done.returncode}: {done.stderr.strip()[-400:]}")
    rows = (line.split() for line in done.stdout.splitlines() if line.split(" ")[0] in names)
    return [(name, float(us), place) for name, us, place in rows] if names else [("startup", 1e6 * elapsed, "any")]


def report(baton: Path, cases: list[Case], rounds: int) -> int:
    """Prints the rows of cases that have one number of ranks, and returns how many targets they miss."""
    ranks, names = cases[0].ranks, [case.name for case in cases]
    timed = [name for name in names if name != "startup"]
    jobs: list[list[str]] = [[]] * (timed != names) + [timed] * bool(timed)
    everyone = libraries(HERE / "yardstick.cpp", baton, ranks)
    samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs * rounds:
        for library in everyone:
            for name, us, place in run(library, ranks, job):
                samples[name, place][library.name].append(us)

    missed = 0
    for case in cases:
        places = [place for place in ("near", "far", "any") if len(samples[case.name, place]) == len(everyone)]
        missed += not places
        for place in places:
            medians = {library: statistics.median(us) for library, us in samples[case.name, place].items()}
            own = medians.pop("Baton")
            peer = min(medians, key=medians.__getitem__)
            ratio, target = medians[peer] / max(own, 1e-4), case.far_target if place == "far" else case.near_target
            missed += ratio < target
            cells = f"{place} | {peer} | {medians[peer]:.3f} | {own:.3f} | {ratio:.2f} | {target:g}"
            print(f"| {case.name} | {ranks} | {cells}{', missed' * (ratio < target)} |")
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
