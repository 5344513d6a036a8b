"""h5py_collective.py FILE: every rank writes its part of some datasets collectively, and reads another's back."""

import sys
from pathlib import Path

import h5py
import numpy as np
from mpi4py import MPI

ROWS, COLUMNS = 600, 840
STORAGE: dict[str, dict[str, object]] = {
    "plain": {},
    "chunked": {"chunks": (64, 50)},
    "compressed": {"chunks": (64, 50), "compression": "gzip"},
}


def main(path: str) -> int:
    world = MPI.COMM_WORLD
    rank, size = world.rank, world.size
    whole = np.arange(ROWS * COLUMNS, dtype="f8").reshape(ROWS, COLUMNS)
    wrong = [] if "Baton" in MPI.Get_library_version() else ["the library"]

    with h5py.File(path, "w", driver="mpio", comm=world) as file:
        file.attrs["ranks"] = size
        for name, options in STORAGE.items():
            dataset = file.create_dataset(name, whole.shape, "f8", **options)
            with dataset.collective:
                dataset[:, rank::size] = whole[:, rank::size]
        file.atomic = True
        file.create_dataset("independent", (size,), "i4")[rank] = rank

    with h5py.File(path, "r", driver="mpio", comm=world) as file:
        rows = slice((rank + 1) % size, None, size)
        for name in STORAGE:
            dataset = file[name]
            with dataset.collective:
                if not np.array_equal(dataset[rows], whole[rows]):
                    wrong.append(name)
        if list(file["independent"]) != list(range(size)) or file.attrs["ranks"] != size:
            wrong.append("independent")

    if rank == 0:
        with h5py.File(path, "r") as file:  # without MPI
            wrong += [f"{name}, read serially" for name in STORAGE if not np.array_equal(file[name], whole)]
        Path(path).unlink()
    wrong = world.allreduce(wrong)
    if rank == 0:
        print(f"Wrong: {', '.join(wrong)}" if wrong else "No Errors")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
