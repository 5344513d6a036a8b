"""The MPI libraries that Baton is timed beside, installed from conda-forge into $MPI_PEERS on first use."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

PEERS = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))
PACKAGES = {"mpich": ["mpich=5"], "ompi": ["openmpi=5", "ucx"], "impi": ["impi_rt"]}


@dataclass
class Library:
    name: str
    launcher: list[str]
    program: Path
    environment: dict[str, str] = field(default_factory=dict)

    def run(self, ranks: int, arguments: list[str], seconds: int) -> subprocess.CompletedProcess[str]:
        command = ["timeout", "-k", "2", str(seconds), *self.launcher, "-n", str(ranks), str(self.program), *arguments]
        environment = os.environ | self.environment
        return subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )


def installed(peer: str) -> Path:
    prefix = PEERS / peer
    if not (prefix / "bin/mpiexec").exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *PACKAGES[peer]], check=True)
    return prefix


def built(source: Path, peer: str) -> Path:
    prefix, program = installed(peer), PEERS / f"baton-{source.stem}-{peer}"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        linking = [f"-L{prefix}/lib", "-lmpi", "-Wl,--allow-shlib-undefined"]
        subprocess.run(["g++", "-O2", "-std=c++20", f"-I{prefix}/include", source, *linking, "-o", program], check=True)
    return program


def libraries(source: Path, baton: Path, ranks: int) -> list[Library]:
    """The peers, each with its best settings for one machine, and last Baton, which runs MPICH's binary."""
    crowded = ranks > len(os.sched_getaffinity(0))
    mpich, ompi, impi = map(installed, PACKAGES)
    for_mpich, for_ompi = built(source, "mpich"), built(source, "ompi")

    open_mpi = [f"{ompi}/bin/mpiexec", "--allow-run-as-root", *["--oversubscribe"] * crowded]
    over_ob1 = ["--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    over_ucx = ["--mca", "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any"]
    open_environment = {"LD_LIBRARY_PATH": f"{ompi}/lib", "UCX_TLS": "self,sm"}
    intel_environment = {"LD_LIBRARY_PATH": f"{impi}/lib", "I_MPI_ROOT": str(impi), "I_MPI_FABRICS": "shm"}
    if crowded:
        intel_environment |= {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"}
    found = [
        Library("Open MPI", open_mpi + over_ob1, for_ompi, open_environment),
        Library("Open MPI+UCX", open_mpi + over_ucx, for_ompi, open_environment),
        Library("Intel MPI", [f"{impi}/bin/mpiexec"], for_mpich, intel_environment),
        Library("Baton", [str(baton), "run"], for_mpich),
    ]
    if not crowded:  # MPICH never yields, which makes it a thousand times slower there
        environment = {"LD_LIBRARY_PATH": f"{mpich}/lib", "UCX_TLS": "self,sm"}
        found.insert(0, Library("MPICH", [f"{mpich}/bin/mpiexec", "-bind-to", "core"], for_mpich, environment))
    return found
