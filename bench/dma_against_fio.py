#!/usr/bin/env python3
"""Compares the storage engine of DMA queues with fio's io_uring: random O_DIRECT access at the same size and depth.

Each uses a new file in the build folder each time. They take turns, and the figures are medians.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

SPAN = "64m"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def baton_speeds(build: Path, size: str, depth: str, seconds: float) -> list[float]:
    """MB/s of reading, and of writing."""
    options = [f"--sizes={size}", f"--depths={depth}", f"--seconds={seconds}", f"--span={SPAN}", f"--folder={build}"]
    table = output_of(build / "bin/baton", "bench", "dma", "--only=storage", "--memory=main", "--writers=0", *options)
    return [float(row.split()[5]) for row in table.splitlines()[2:4]]


def fio_speeds(file: Path, size: str, depth: str, seconds: float) -> list[float]:
    file.unlink(missing_ok=True)
    # As a process, its job would start a session, which the scheduler treats apart from this one.
    options = ["--name=job", "--ioengine=io_uring", "--direct=1", "--time_based", "--norandommap", "--gtod_reduce=1"]
    options += [f"--filename={file}", f"--size={SPAN}", f"--bs={size}", f"--iodepth={depth}"]
    options += [f"--runtime={seconds * 1000:.0f}ms", "--output-format=json", "--thread"]
    return [
        json.loads(output_of("fio", *options, f"--rw=rand{verb}"))["jobs"][0][verb]["bw_bytes"] / 1e6
        for verb in ("read", "write")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--cases", default="4k:1,4k:32,128k:8", help="each is a size and a depth")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3)
    options = parser.parse_args()

    print(f"{'MB/s':<6}{'size':>6}{'depth':>6}{'Baton':>9}{'fio':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        for case in options.cases.split(","):
            size, depth = case.split(":")
            rounds = [
                baton_speeds(options.build, size, depth, options.seconds)
                + fio_speeds(Path(folder, "data"), size, depth, options.seconds)
                for _ in range(options.rounds)
            ]
            medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
            for verb, ours, theirs in zip(("read", "write"), medians[:2], medians[2:], strict=True):
                print(f"{verb:<6}{size:>6}{depth:>6}{ours:>9.1f}{theirs:>9.1f}{ours / theirs:>7.2f}", flush=True)


if __name__ == "__main__":
    main()
