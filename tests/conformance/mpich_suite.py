"""The C tests of MPICH's suite in strict mode, built for Debian's MPICH and run on Baton unchanged."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from suite import CACHE, TIMED_OUT, Job, Totals, exclusions, quietly

# The tests of sessions are in init and threads.
FOLDERS = [
    *("attr", "coll", "comm", "datatype", "errhan", "errors", "group", "info", "init"),
    *("io", "mpi_t", "part", "pt2pt", "rma", "spawn", "threads", "topo"),
]
USUAL_SECONDS = 180
# The suite's way to shorten the tests that wait for MPI_Comm_connect to give up.
CONNECT_VARIABLE = "MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT"


def fetch_source(folder: Path) -> None:
    """apt-get source, with lists of its own so that the system's stay as they are."""
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    policy = quietly("apt-cache", "madison", "libmpich-dev")
    site, suite, component = re.findall(r"\| (\S+) (\S+)/(\S+) \S+ Packages", policy)[0]
    (folder / "sources.list").write_text(f"deb-src {site} {suite} {component}\n")
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    options = [f"-oDir::{name}={folder / place}" for name, place in places.items()]
    quietly("apt-get", *options, "update")
    quietly("apt-get", *options, "source", "mpich", folder=folder)


def installed() -> Path:
    """The suite's test/mpi, configured."""
    if given := os.environ.get("MPICH_SUITE"):
        return Path(given).resolve()
    folder = CACHE / "mpich"
    if not any(folder.glob("mpich-*/test/mpi")):
        print(f"Installing MPICH's tests in {folder}", flush=True)
        fetch_source(folder)
    root = next(folder.glob("mpich-*/test/mpi"))
    if not (root / "Makefile").exists():
        for source in root.glob("dtpools/src/*.c"):  # they call functions that MPI 3.0 removed
            text = source.read_text()
            source.write_text(re.sub(r"\bMPI_Type_(hvector|hindexed|struct)\(", r"MPI_Type_create_\1(", text))
        tools = ["CC=mpicc.mpich", "MPICC=mpicc.mpich", "MPIEXEC=/bin/false", "CFLAGS=-O0 -w", "--with-mpi=/usr"]
        tools += [f"--without-{gpu}" for gpu in ("cuda", "hip", "ze")]  # or the tests would insist on a GPU
        without = [f"--disable-{part}" for part in ("cxx", "fortran", "shared", "dependency-tracking")]
        quietly("./configure", *tools, "--enable-strictmpi", *without, folder=root)
    for library in ("dtpools", "util"):
        quietly("make", "-C", root / library)
    return root


@dataclass(frozen=True)
class Test:
    program: Path
    ranks: int
    options: tuple[tuple[str, str], ...]

    def all(self, key: str) -> list[str]:
        return [value for name, value in self.options if name == key]

    def one(self, key: str, default: str = "") -> str:
        return next(iter(self.all(key)), default)


def listed(folder: Path) -> Iterator[Test]:
    """Without MPICH's own variables, which leaves many lines alike."""
    for testlist in (folder / name for name in ("testlist", "testlist.dtp", "testlist.cvar")):
        for line in testlist.read_text().splitlines() if testlist.exists() else []:
            if not (words := line.partition("#")[0].split()):
                continue
            if (folder / words[0]).is_dir():
                yield from listed(folder / words[0])
                continue
            options = (word.replace(CONNECT_VARIABLE, "BATON_CONNECT_SECONDS").partition("=") for word in words[2:])
            kept = tuple((key, value) for key, _, value in options if not value.startswith("MPIR_CVAR"))
            yield Test(folder / words[0], int(words[1]) if len(words) > 1 else 2, kept)


def is_skipped(test: Test) -> bool:
    """The suite's own rules: it is not strict, or needs more gigabytes than there are."""
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return test.one("strict").lower() == "false" or float(test.one("mem", "0")) > gigabytes


def build_missing(tests: list[Test]) -> None:
    """Makes whole folders, because some tests spawn programs that are not listed."""
    for folder in dict.fromkeys(test.program.parent for test in tests if not test.program.exists()):
        subprocess.run(["make", "-k", f"-j{os.cpu_count()}", "-C", folder], capture_output=True, check=False)


def went_well(test: Test, status: int, output: str) -> bool:
    lines = [line.strip().lower() for line in output.splitlines()]
    match test.one("resultTest"):
        case "TestErrFatal":
            return status != 0
        case "TestStatus":
            return status not in (0, TIMED_OUT)
        case "TestStatusNoErrors":
            return status not in (0, TIMED_OUT) and "no errors" in lines
        case _:
            return status == 0 and "no errors" in lines and set(lines) <= {"no errors", "test passed"}


def run(build: Path, folders: list[str], only: str, totals: Totals) -> None:
    root = installed()
    excluded = exclusions("mpich")
    for folder in folders:
        tests = [test for test in dict.fromkeys(listed(root / folder)) if re.search(only, test.program.name)]
        wanted = []
        for test in tests:
            if is_skipped(test):
                totals.add(folder, "skipped")
            elif str(test.program.relative_to(root)) in excluded:
                totals.add(folder, "excluded")
            else:
                wanted.append(test)
        build_missing(wanted)
        start = time.monotonic()
        for test in wanted:
            variables = dict(entry.split("=", 1) for entry in test.all("env"))
            seconds = int(test.one("timeLimit", str(USUAL_SECONDS)))
            job = Job([f"./{test.program.name}", *test.all("arg")], test.ranks, test.program.parent, seconds, variables)
            status, output = job.run(build) if test.program.exists() else (0, "it does not compile")
            if went_well(test, status, output):
                totals.add(folder, "passed")
            else:
                name = " ".join([str(test.program.relative_to(root)), *test.all("arg")])
                totals.fail(folder, f"{name} on {test.ranks} ranks, status {status}", output)
        print(f"{folder}: {len(wanted)} tests in {time.monotonic() - start:.0f} s", flush=True)
