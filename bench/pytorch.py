#!/usr/bin/env python3
"""Times torch.distributed on CPU tensors with Baton and with Gloo, in turn, and prints a Markdown table."""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import baton.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

Step = Callable[[], object]
Case = Callable[[dist.ProcessGroup], Step]

SIZES = {"1 KiB": 1 << 10, "1 MiB": 1 << 20, "25 MiB": 25 << 20}


def operations(size: int, group: dist.ProcessGroup) -> dict[str, Step]:
    """`size` is that of the whole tensor, of which each rank has a block where there are blocks."""
    rank, ranks = group.rank(), group.size()
    whole, other = torch.zeros(2, size // 4 // ranks * ranks).fill_(0)  # filling gives them pages
    blocks, other_blocks = list(whole.chunk(ranks)), list(other.chunk(ranks))
    block = other_blocks[0]

    def ping_pong() -> None:
        for call in (dist.send, dist.recv) if rank % 2 else (dist.recv, dist.send):
            call(whole, rank ^ 1, group)

    def ring() -> None:
        send = dist.P2POp(dist.isend, whole, (rank + 1) % ranks, group)
        for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, other, (rank - 1) % ranks, group)]):
            work.wait()

    return {
        "all_reduce": lambda: dist.all_reduce(whole, group=group),
        "all_reduce, async": lambda: dist.all_reduce(whole, group=group, async_op=True).wait(),
        "all_reduce, future": lambda: dist.all_reduce(whole, group=group, async_op=True).get_future().wait(),
        "all_reduce_coalesced": lambda: dist.all_reduce_coalesced(list(whole.chunk(8)), group=group),
        "reduce": lambda: dist.reduce(whole, 0, group=group),
        "broadcast": lambda: dist.broadcast(whole, 0, group),
        "all_gather": lambda: dist.all_gather(blocks, block, group),
        "all_gather_into_tensor": lambda: dist.all_gather_into_tensor(whole, block, group),
        "reduce_scatter_tensor": lambda: dist.reduce_scatter_tensor(block, whole, group=group),
        "gather": lambda: dist.gather(block, None if rank else blocks, 0, group),
        "scatter": lambda: dist.scatter(block, None if rank else blocks, 0, group),
        "all_to_all_single": lambda: dist.all_to_all_single(other, whole, group=group),
        "send and recv, there and back": ping_pong,
        "batch_isend_irecv": ring,
    }


def dlrm(group: dist.ProcessGroup) -> Step:
    """The all-to-alls of one step: each rank has some embedding tables, and a share of the batch."""
    rank, ranks = group.rank(), group.size()
    tables, samples, width = 26, 2048 // ranks, 64
    owned = [range(owner, tables, ranks) for owner in range(ranks)]
    lookups = [sum(1 + table * 7 % 20 for table in each) for each in owned]  # for one sample

    def exchange(dtype: torch.dtype, to_owners: bool, per_sample: list[int]) -> Step:
        splits = [samples * per_sample[rank]] * ranks, [samples * count for count in per_sample]
        received, sent = splits if to_owners else reversed(splits)
        output, data = torch.ones(sum(received), dtype=dtype), torch.ones(sum(sent), dtype=dtype)
        return partial(dist.all_to_all_single, output, data, received, sent, group)

    pooled = [len(each) * width for each in owned]
    lengths = exchange(torch.int64, True, [len(each) for each in owned])
    indices = exchange(torch.int64, True, lookups)
    forward, backward = exchange(torch.float32, False, pooled), exchange(torch.float32, True, pooled)
    return lambda: [each() for each in (lengths, indices, forward, backward)]


def training(sharded: bool, group: dist.ProcessGroup) -> Step:
    """6.3 million weights and a batch of 2, so that the step is bound by communication."""
    model = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(6)))
    if sharded:
        for layer in (*model, model):
            fully_shard(layer, mesh=DeviceMesh.from_group(group, "cpu"))
    else:
        model = nn.parallel.DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(2, 1024)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def cases(group: dist.ProcessGroup) -> Iterator[tuple[str, str, Case]]:
    def operation(name: str, size: int, group: dist.ProcessGroup) -> Step:
        return operations(size, group)[name]

    for name in operations(1024, group):
        for label, size in SIZES.items():
            yield name, label, partial(operation, name, size)
    yield "barrier", "", lambda group: partial(dist.barrier, group)
    yield "DLRM's all-to-alls", "", dlrm
    yield "DDP step", "", partial(training, False)
    yield "FSDP step", "", partial(training, True)


def seconds_each(step: Step, repeats: int) -> float:
    """Of the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    elapsed = torch.tensor(time.perf_counter() - start)
    dist.all_reduce(elapsed, dist.ReduceOp.MAX)
    return float(elapsed) / repeats


def measure(rank: int, options: argparse.Namespace, store: str) -> None:
    torch.set_num_threads(1)  # as torchrun has it
    dist.init_process_group("baton", f"file://{store}", rank=rank, world_size=options.ranks)
    groups = dist.group.WORLD, dist.new_group(backend="gloo")
    if rank == 0:
        print("| Operation | Size | Baton, µs | Gloo, µs | Ratio |\n|---|--:|--:|--:|--:|")
    for name, size, case in cases(groups[0]):
        if options.names and not any(f"{name} {size}".startswith(start) for start in options.names):
            continue
        steps = [case(group) for group in groups]
        repeats = [1 + int(options.seconds / min(seconds_each(step, 1) for _ in range(3))) for step in steps]
        rounds = [[seconds_each(*each) for each in zip(steps, repeats, strict=True)] for _ in range(options.rounds)]
        ours, gloos = (1e6 * statistics.median(times) for times in zip(*rounds, strict=True))
        if rank == 0:
            print(f"| {name} | {size} | {ours:,.1f} | {gloos:,.0f} | {gloos / ours:.1f} |", flush=True)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose names start so")
    parser.add_argument("--ranks", type=int, default=2, help="an even number")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each backend in each round")
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore", FutureWarning)  # for the names that every release has
    with tempfile.TemporaryDirectory() as folder:
        start = partial(multiprocessing.get_context("fork").Process, target=measure)
        ranks = [start(args=(rank, options, f"{folder}/store")) for rank in range(options.ranks)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    sys.exit(any(rank.exitcode for rank in ranks))


if __name__ == "__main__":
    main()
