"""Times a checked all_reduce of 64 MiB on GPU 0, under torchrun: allreduce.py BACKEND LABEL.

Prints the label and the median in microseconds.
"""

import statistics
import sys
import time

import torch
import torch.distributed as dist

ELEMENTS = (64 << 20) // 4
WARM_UP = 3
TIMED = 15


def main() -> None:
    backend, label = sys.argv[1:]
    torch.cuda.set_device(0)
    dist.init_process_group(backend)
    rank, size = dist.get_rank(), dist.get_world_size()
    pattern = (torch.arange(ELEMENTS, device="cuda") % 1021).float()
    seconds = []
    for turn in range(WARM_UP + TIMED):
        data = pattern + (rank + turn)
        dist.all_reduce(torch.zeros(1, device="cuda"))  # so that the ranks start together
        torch.cuda.synchronize()
        start = time.perf_counter()
        dist.all_reduce(data)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
        if not torch.equal(data, (pattern + turn) * size + sum(range(size))):
            sys.exit(f"rank {rank} has wrong values in turn {turn}")
    if rank == 0:
        print(label, round(statistics.median(seconds[WARM_UP:]) * 1e6, 1))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
