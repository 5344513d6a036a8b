#!/usr/bin/env python3
"""Times the yardstick's small cases on Baton as they are, and with MPI_THREAD_MULTIPLE. Prints a Markdown table."""

import argparse
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from peers import Library, built, installed
from placed import run
from yardstick import HERE, cases_named

INTERPOSER = """
#include <mpi.h>
int MPI_Init(int* argc, char*** argv) { int level; return PMPI_Init_thread(argc, argv, MPI_THREAD_MULTIPLE, &level); }
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baton", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    names = [case.name for case in cases_named(["small"])]
    program = built(HERE / "yardstick.cpp", "mpich")

    samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        interposer = f"{scratch}/multiple.so"
        compiler = ["cc", "-shared", "-fPIC", f"-I{installed('mpich')}/include", "-xc", "-", "-o", interposer]
        subprocess.run(compiler, input=INTERPOSER, text=True, check=True)
        launcher = [str(options.baton), "run"]
        multiple = Library("multiple", [*launcher, "-x", f"LD_PRELOAD={interposer}"], program)
        for library in [Library("single", launcher, program), multiple] * options.rounds:
            for name, microseconds, place in run(library, 2, names):
                samples[name, place][library.name].append(microseconds)

    print("| Case | Placement | `MPI_Init` | `MPI_THREAD_MULTIPLE` | Cost |\n|---|---|--:|--:|--:|")
    for (name, place), times in samples.items():
        if len(times) == 2:
            plain, threaded = statistics.median(times["single"]), statistics.median(times["multiple"])
            print(f"| {name} | {place} | {plain:.3f} | {threaded:.3f} | {threaded / plain - 1:+.0%} |")


if __name__ == "__main__":
    main()
