"""Times programs that print "CASE MICROSECONDS PLACEMENT" under Baton and its peers, and compares like with like."""

import statistics
import sys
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


def output_of(library: Library, ranks: int, cases: list[str]) -> str:
    done = library.run(ranks, cases, seconds=10 + 2 * len(cases))
    if done.returncode != 0:
        sys.exit(f"{library.name} ended with status {done.returncode}: {done.stderr.strip()[-400:]}")
    return done.stdout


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
    samples: dict[str, Samples] = {case: defaultdict(lambda: defaultdict(list)) for case in cases}
    for library in everyone * rounds:
        for words in map(str.split, output_of(library, ranks, cases).splitlines()):
            if words and words[0] in samples:
                samples[words[0]][words[2]][library.name].append(float(words[1]))
    return {case: results_of(samples[case], len(everyone)) for case in cases}


def summary(results: dict[str, list[Result]]) -> str:
    ratios = [each[0].ratio for each in results.values() if each]
    if not ratios:
        return "Nothing could be compared"
    return f"{len(ratios)} of {len(results)} compared: median {statistics.median(ratios):.2f}, least {min(ratios):.2f}"
