"""Times programs that print "CASE MICROSECONDS PLACEMENT" under Baton and its peers, and compares like with like."""

import statistics
import sys
import time
from collections import defaultdict
from dataclasses import dataclass

from peers import Library

PLACEMENTS = ("near", "far", "any")

# Microseconds by placement, and then by library.
Samples = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Result:
    placement: str
    own: float
    peer: str  # the fastest
    peer_time: float
    rounds: int  # the fewest that any library had in this placement

    @property
    def ratio(self) -> float:
        return self.peer_time / max(self.own, 1e-4)


def run(library: Library, ranks: int, cases: list[str]) -> list[tuple[str, float, str]]:
    """Rows of case, microseconds and placement. With no cases, it times an empty job."""
    start = time.perf_counter()
    done = library.run(ranks, cases, seconds=10 + 2 * len(cases))
    elapsed = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{library.name} ended with status {done.returncode}: {done.stderr.strip()[-400:]}")
    rows = (line.split() for line in done.stdout.splitlines() if line.split(" ")[0] in cases)
    return [(case, float(us), place) for case, us, place in rows] if cases else [("startup", 1e6 * elapsed, "any")]


def results_of(samples: Samples, entrants: int) -> list[Result]:
    """For each placement in which every library was seen, the best sampled first."""
    results = []
    for placement in (each for each in PLACEMENTS if len(samples.get(each, {})) == entrants):
        medians = {library: statistics.median(times) for library, times in samples[placement].items()}
        own = medians.pop("Baton")
        peer = min(medians, key=medians.__getitem__)
        results.append(Result(placement, own, peer, medians[peer], min(map(len, samples[placement].values()))))
    return sorted(results, key=lambda result: -result.rounds)


def compare(everyone: list[Library], ranks: int, cases: list[str], rounds: int) -> dict[str, list[Result]]:
    samples: dict[str, Samples] = {case: defaultdict(lambda: defaultdict(list)) for case in cases or ["startup"]}
    for library in everyone * rounds:
        for case, us, place in run(library, ranks, cases):
            samples[case][place][library.name].append(us)
    return {case: results_of(each, len(everyone)) for case, each in samples.items()}


def summary(results: dict[str, list[Result]]) -> str:
    ratios = [each[0].ratio for each in results.values() if each]
    if not ratios:
        return "Nothing could be compared"
    return f"{len(ratios)} of {len(results)} compared: median {statistics.median(ratios):.2f}, least {min(ratios):.2f}"
