#!/usr/bin/env python3
"""Installs MPICH's test suite and mpi4py's tests, runs them on Baton, and prints totals.

They are installed in $MPI_SUITES (default ~/.cache/mpi-suites) and reused; several runs may share them. The tests
inherit the environment.
"""

import argparse
import shlex
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

import mpi4py_suite
import mpich_suite
from suite import Job, Plan, Totals

PYTHON_PARTS = ("mpi4py", "h5py")


def run_h5py(plan: Plan, totals: Totals) -> None:
    """With Debian's parallel h5py, which is built for Open MPI."""
    words = ["/usr/bin/python3", "-B", str(Path(__file__).resolve().with_name("h5py_collective.py")), "data.h5"]
    for ranks in (2, 5):
        with tempfile.TemporaryDirectory() as folder:
            status, output = Job(words, ranks, Path(folder), 180, {"H5PY_ALWAYS_USE_MPI": "1"}).run(plan)
        if (status, output) == (0, "No Errors\n"):
            totals.add("h5py", "passed")
        else:
            totals.fail("h5py", f"h5py on {ranks} ranks, status {status}", output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="Baton's build folder")
    parser.add_argument("parts", nargs="*", help="mpi4py, h5py, and folders of MPICH's suite such as errors/rma")
    parser.add_argument("--only", default="", metavar="REGEX", help="of programs and arguments, or mpi4py's modules")
    parser.add_argument("--quick", action="store_true", help="skip what MPICH's suite marks as long or large")
    parser.add_argument("--fake-nodes", type=int, default=1, metavar="N", help="or one per rank if there are fewer")
    parser.add_argument("--launcher", type=shlex.split, default=[], metavar="WORDS", help="more options for baton run")
    parser.add_argument("--fortran-for-mpich", action="store_true", help="build Fortran with Debian's mpifort.mpich")
    parser.add_argument("--verbose", "-v", action="store_true", help="print each test that passes, with its time")
    parser.add_argument("--abi", choices=mpi4py_suite.ABIS, action="append", help="for mpi4py (default: both)")
    parser.add_argument("--ranks", type=int, action="append", help="for mpi4py (default: 1, 2 and 5)")
    options = parser.parse_intermixed_args()
    build = options.build.resolve()
    plan = Plan(**{field.name: getattr(options, field.name) for field in fields(Plan)} | {"build": build})

    fortran = mpich_suite.FORTRAN_FOLDERS if plan.fortran_for_mpich or (build / "bin/mpifort").exists() else []
    known = [*mpich_suite.FOLDERS, *fortran, *PYTHON_PARTS]
    parts = options.parts or known
    for part in parts:
        if part.partition("/")[0] not in known:
            parser.error(f"'{part}' is not one of {', '.join(known)}")

    totals = Totals()
    mpich_suite.run([part for part in parts if part not in PYTHON_PARTS], plan, totals)
    if "mpi4py" in parts:
        mpi4py_suite.run(options.abi or mpi4py_suite.ABIS, options.ranks or [1, 2, 5], plan, totals)
    if "h5py" in parts:
        run_h5py(plan, totals)
    return int(not totals.report())


if __name__ == "__main__":
    sys.exit(main())
