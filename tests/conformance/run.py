#!/usr/bin/env python3
"""Installs MPICH's test suite and mpi4py's tests, runs them on Baton, and prints totals.

They are installed in $MPI_SUITES (default ~/.cache/mpi-suites) and reused. $MPICH_SUITE names the test/mpi folder of a
copy of MPICH's suite that is already configured.
"""

import argparse
import sys
from pathlib import Path

import mpi4py_suite
import mpich_suite
from suite import Totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="Baton's build folder")
    parser.add_argument("parts", nargs="*", help="mpi4py, and folders of MPICH's suite such as pt2pt or errors/rma")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the names of programs or of mpi4py's modules")
    parser.add_argument("--abi", choices=mpi4py_suite.ABIS, action="append", help="for mpi4py (default: both)")
    parser.add_argument("--ranks", type=int, action="append", help="for mpi4py (default: 1, 2 and 5)")
    options = parser.parse_intermixed_args()
    parts = options.parts or [*mpich_suite.FOLDERS, "mpi4py"]
    folders = [part for part in parts if part != "mpi4py"]
    for folder in folders:
        if Path(folder).parts[0] not in mpich_suite.FOLDERS:
            parser.error(f"'{folder}' is not mpi4py or one of {', '.join(mpich_suite.FOLDERS)}")

    build = options.build.resolve()
    totals = Totals()
    if folders:
        mpich_suite.run(build, folders, options.only, totals)
    if "mpi4py" in parts:
        mpi4py_suite.run(build, options.abi or mpi4py_suite.ABIS, options.ranks or [1, 2, 5], options.only, totals)
    return int(not totals.report())


if __name__ == "__main__":
    sys.exit(main())
