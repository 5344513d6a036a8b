"""Baton, an MPI library. Programs use it through mpi4py or baton.torch; this package tells where its files are."""

from importlib import metadata
from pathlib import Path


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return metadata.version("baton-mpi")


def prefix() -> Path:
    """The folder that holds Baton's bin, include, lib and libexec."""
    launcher = next(file for file in metadata.files("baton-mpi") or [] if file.parts[-2:] == ("bin", "baton"))
    return Path(launcher.locate()).resolve().parent.parent
