"""baton.torch as programs use it. `make test-torch` runs this with each of several releases of PyTorch."""

import atexit
import copy
import datetime
import functools
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from pathlib import Path
from unittest import mock

import baton.torch
import cuda_double
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from cuda_double import on_device
from ranks import BUILD, PATIENCE, Ranks, error_of, on_ranks, processes
from torch import nn
from torch.distributed import ReduceOp
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

torch.set_num_threads(1)
torch.optim.SGD([torch.zeros(1)])  # imports much, which the ranks then inherit

# On "cuda", run only the class AnyDevice.
DEVICE = os.environ.get("TESTED_DEVICE", "cpu")
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
COUNTS = [0, 1, 7, 3000, 100_001]  # for shared slots, messages and stages
SCRATCH = tempfile.TemporaryDirectory()
atexit.register(SCRATCH.cleanup)
store_numbers = itertools.count()
equal = functools.partial(assert_close, rtol=0, atol=0)


def joined(size, body, backend="baton", timeout=PATIENCE):
    path = f"{SCRATCH.name}/store-{next(store_numbers)}"

    def rank_main(rank):
        warnings.simplefilter("ignore", FutureWarning)  # the names that every release has
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = dist.FileStore(path, size)
        dist.init_process_group(
            backend, store=store, rank=rank, world_size=size, timeout=datetime.timedelta(seconds=timeout)
        )
        torch.set_default_device(DEVICE)
        return body(rank)

    return rank_main


def on(*sizes):
    """The test's body runs on each rank, of a group of each size."""

    def decorate(test):
        def run(self):
            for size in sizes:
                on_ranks(size, joined(size, functools.partial(test, self, size=size)))

        return run

    return decorate


def data(seed, count, dtype=torch.float32):
    """Small whole numbers, so that every sum and product is exact."""
    return torch.randint(0, 4, [count], generator=torch.Generator().manual_seed(seed), device="cpu").to(DEVICE, dtype)


def scattered(tensor):
    """The same values, not contiguous."""
    return torch.stack([tensor, tensor], -1)[..., 0]


def forms(rank):
    """Ways to make one call: ranks wait differently, and some have tensors that are not contiguous."""

    def call(waits, function, *arguments, **keywords):
        work = function(*arguments, **keywords, async_op=waits != 0)
        if waits == 1:
            work.wait()
        elif waits == 2:
            work.get_future().wait()

    for turn, count in enumerate(COUNTS * 3):
        shape = scattered if (turn + rank) % 2 else torch.clone
        yield count, shape, functools.partial(call, (turn // len(COUNTS) + rank) % 3)


class AnyDevice(unittest.TestCase):
    @on(1, 3)
    def test_every_reduction_of_every_type(self, rank, size):
        folds = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul, ReduceOp.MIN: torch.min, ReduceOp.MAX: torch.max}
        bitwise = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or, ReduceOp.BXOR: torch.bitwise_xor}
        for dtype in [*FLOATS, *INTEGERS, torch.bool]:
            operands = [data(each, 999, dtype) for each in range(size)]
            results = {
                op: functools.reduce(fold, operands)
                for op, fold in (folds | ({} if dtype in FLOATS else bitwise)).items()
            }
            if dtype != torch.bool:
                results[ReduceOp.AVG] = (results[ReduceOp.SUM] / size).to(dtype)
            for op, expected in results.items():
                tensor = operands[rank].clone()
                dist.all_reduce(tensor, op)
                equal(tensor, expected)
        tensor = torch.tensor([1 + 2j])
        dist.all_reduce(tensor)
        equal(tensor, torch.tensor([size + 2j * size]))

    @on(1, 2, 3)
    def test_reductions(self, rank, size):
        for count, shape, call in forms(rank):
            operands = [data(each, count * size) for each in range(size)]
            total, root = sum(operands), count % size
            call(dist.all_reduce, tensor := shape(operands[rank]), ReduceOp.AVG)
            equal(tensor, total / size)
            call(dist.reduce, tensor := shape(operands[rank]), root)
            equal(tensor, total if rank == root else operands[rank])

            own = total.view(size, count)[rank]
            call(dist.reduce_scatter_tensor, output := shape(torch.empty(count)), shape(operands[rank]), ReduceOp.AVG)
            equal(output, own / size)
            call(dist.reduce_scatter, output, [shape(block) for block in operands[rank].view(size, count)])
            equal(output, own)
            whole = operands[rank].clone()
            call(dist.reduce_scatter_tensor, output := whole.view(size, count)[rank], whole)
            equal(output, own)

            blocks = [torch.full([count * each], rank + 1.0) for each in range(size)]
            call(dist.reduce_scatter, output := torch.empty(count * rank), blocks)
            equal(output, torch.full([count * rank], size * (size + 1) / 2))

    @on(1, 2, 3)
    def test_movements(self, rank, size):
        for count, shape, call in forms(rank):
            blocks = [data(each, count, torch.int16) for each in range(size)]
            root = count % size

            def empty(times=1):
                return shape(torch.full([count * times], -1, dtype=torch.int16))  # noqa: B023

            call(dist.broadcast, tensor := shape(blocks[rank]), root)
            equal(tensor, blocks[root])
            call(dist.all_gather, outputs := [empty() for _ in blocks], shape(blocks[rank]))
            equal(outputs, blocks)
            call(dist.all_gather_into_tensor, whole := empty(size), shape(blocks[rank]))
            equal(whole, torch.cat(blocks))
            for place in (rank, 0):  # the input is a part of the output
                whole = blocks[rank].repeat(size)
                call(dist.all_gather_into_tensor, whole, whole.view(size, count)[place])
                equal(whole, torch.cat(blocks))
            outputs = [empty() for _ in blocks] if rank == root else None
            call(dist.gather, shape(blocks[rank]), outputs, root)
            equal(outputs, blocks if rank == root else None)
            call(dist.scatter, tensor := empty(), [shape(block) for block in blocks] if rank == root else None, root)
            equal(tensor, blocks[rank])
            call(dist.all_gather, outputs := [empty(each) for each in range(size)], blocks[rank].repeat(rank))
            equal(outputs, [block.repeat(each) for each, block in enumerate(blocks)])
            call(dist.barrier)

    @on(1, 2, 3)
    def test_all_to_all(self, rank, size):
        for count, shape, call in forms(rank):
            sent = torch.cat([data(rank * size + to, count) for to in range(size)])
            expected = torch.cat([data(source * size + rank, count) for source in range(size)])
            call(dist.all_to_all_single, output := shape(torch.empty_like(sent)), shape(sent))
            equal(output, expected)
            call(dist.all_to_all_single, sent, sent)
            equal(sent, expected)
            call(dist.all_to_all, outputs := list(torch.empty(size, count)), list(sent.view(size, count).flip(0)))
            equal(outputs, [data((size - 1 - rank) * size + source, count) for source in range(size)])

            def block(source, to):
                return data(source * size + to, 2 * count * ((source + 2 * to) % 3)).view(-1, 2)  # noqa: B023

            sent, expected = [block(rank, to) for to in range(size)], [block(source, rank) for source in range(size)]
            call(dist.all_to_all, outputs := [shape(-each) for each in expected], [shape(each) for each in sent])
            equal(outputs, expected)
            splits = [len(each) for each in expected], [len(each) for each in sent]
            call(dist.all_to_all_single, output := shape(-torch.cat(expected)), shape(torch.cat(sent)), *splits)
            equal(output, torch.cat(expected))

    @on(3)
    def test_batches_of_sends_and_receives(self, rank, size):
        after, before = (rank + 1) % size, (rank - 1) % size
        for count, shape, _ in forms(rank):
            received = shape(torch.empty(count))
            batch = [dist.P2POp(dist.isend, shape(data(rank, count)), after), dist.P2POp(dist.irecv, received, before)]
            for work in dist.batch_isend_irecv(batch):
                work.wait()
            equal(received, data(before, count))

    @on(2)
    def test_a_collective_or_the_end_of_the_group_finishes_earlier_ones(self, rank, size):
        def later_call():
            dist.all_reduce(torch.ones(1), async_op=True).wait()

        def async_barrier():
            dist.barrier(async_op=True).wait()

        def blocking_call():
            dist.all_reduce(torch.ones(1))

        for finish in (dist.barrier, async_barrier, later_call, blocking_call, dist.destroy_process_group):
            tensors = [data(rank, 99), scattered(data(rank, 99))]
            for tensor in tensors:
                dist.all_reduce(tensor, ReduceOp.AVG, async_op=True)
            finish()
            equal(tensors, [(data(0, 99) + data(1, 99)) / 2] * 2)

    @on(2)
    def test_send_and_receive(self, rank, size):
        (dist.recv if rank else dist.send)(tensor := data(rank, 50_000), 1 - rank)
        equal(tensor, data(0, 50_000))

    @on(2)
    def test_ddp_averages_gradients(self, rank, size):
        model = DistributedDataParallel(nn.Linear(4, 1))
        model(data(rank, 4)).backward()
        equal(model.module.weight.grad[0], (data(0, 4) + data(1, 4)) / 2)

    @on(2)
    def test_coalesced_and_functional_forms(self, rank, size):
        mine = [data(rank, 4), data(rank, 6000)]
        sums = [data(0, len(each)) + data(1, len(each)) for each in mine]
        wholes = [torch.cat([data(0, len(each)), data(1, len(each))]) for each in mine]
        halves = [each.chunk(2)[rank] for each in sums]
        dist.all_reduce_coalesced(tensors := copy.deepcopy(mine), async_op=True).wait()
        equal(tensors, sums)
        dist.all_gather_coalesced(lists := [copy.deepcopy(mine) for _ in range(size)], mine)
        equal([torch.cat(pair) for pair in zip(*lists, strict=True)], wholes)
        for function, expected in ((dist.all_gather_into_tensor, wholes), (dist.reduce_scatter_tensor, halves)):
            for device in (None, torch.device(DEVICE)):
                outputs = [-each for each in expected]
                with dist._coalescing_manager(device=device, async_ops=True) as manager:
                    for output, tensor in zip(outputs, mine, strict=True):
                        function(output, tensor)
                manager.wait()
                equal(outputs, expected)

        world = dist.group.WORLD
        equal(functional.all_reduce(mine[1], "sum", world).wait(), sums[1])
        equal(functional.all_gather_tensor(mine[1], 0, world).wait(), wholes[1])
        equal(functional.reduce_scatter_tensor(mine[1], "avg", 0, world).wait(), halves[1] / 2)
        equal(functional.broadcast(mine[0], 1, world).wait(), data(1, 4))
        equal(functional.all_to_all_single(wholes[0], None, None, world).wait(), mine[0].repeat(2))
        if hasattr(dist, "gather_single"):
            dist.gather_single(mine[0], output := torch.empty(8) if rank == 1 else None, 1)
            equal(output, wholes[0] if rank == 1 else None)


class OnTheCpu(unittest.TestCase):
    @on(3)
    def test_objects(self, rank, size):
        dist.all_gather_object(everyone := [None] * size, {"rank": "x" * rank})
        self.assertEqual(everyone, [{"rank": "x" * each} for each in range(size)])
        dist.broadcast_object_list(objects := [rank, str(rank)], 2)
        self.assertEqual(objects, [2, "2"])
        dist.gather_object(rank, gathered := [None] * size if rank == 1 else None, 1)
        self.assertEqual(gathered, [0, 1, 2] if rank == 1 else None)
        dist.scatter_object_list(objects := [None], ["a", "bb", "ccc"])
        self.assertEqual(objects, ["abc"[rank] * (rank + 1)])
        if rank == 0:
            dist.send_object_list([b"hello"], 1)
        elif rank == 1:
            self.assertEqual((dist.recv_object_list(objects, 0), objects), (0, [b"hello"]))

    @on(2)
    def test_the_short_forms_of_the_groups_methods(self, rank, size):
        group, both = dist.group.WORLD, [data(0, 9), data(1, 9)]
        group.allreduce(tensor := data(rank, 9)).wait()
        equal(tensor, sum(both))
        group.allreduce([tensor := data(rank, 9)], op=ReduceOp.MAX).wait()
        equal(tensor, torch.max(*both))
        group.reduce(tensor := data(rank, 9), 1, ReduceOp.MIN).wait()
        equal(tensor, torch.min(*both) if rank else both[0])
        group.broadcast(tensor := data(rank, 9), root=1).wait()
        equal(tensor, both[1])
        group.allgather(outputs := [torch.empty(9) for _ in both], both[rank]).wait()
        equal(outputs, both)
        group.gather(outputs := [torch.empty(9) for _ in both * rank], both[rank], 1).wait()
        equal(outputs, both * rank)
        group.scatter(tensor, both * rank, 1).wait()
        equal(tensor, both[rank])
        group.reduce_scatter(tensor, both).wait()
        equal(tensor, 2 * both[rank])

    @on(3)
    def test_tags_and_any_source(self, rank, size):
        after, before = (rank + 1) % size, (rank - 1) % size
        for tag in (1, 2):
            dist.isend(data(tag, 50_000), after, tag=tag)  # neither the work nor the tensor is kept
        self.assertEqual(dist.recv(received := torch.empty(50_000), tag=2), before)
        equal(received, data(2, 50_000))
        equal(dist.irecv(received, before, tag=1).get_future().wait(), [data(1, 50_000)])
        dist.barrier()

    @on(3)
    def test_only_some_ranks_give_splits(self, rank, size):
        for others in (1, 2):  # what ranks 1 and 2 send each other
            splits = [1, others, others] if rank else None
            output = torch.empty(sum(splits) if rank else size)
            dist.all_to_all_single(output, torch.full_like(output, rank), splits, splits)
            self.assertEqual(output.tolist(), [0] + [1] * others + [2] * others if rank else [0, 1, 2])

    @unittest.skipIf(torch.__version__ >= "2.16.0a0", "its pipelining waits for every work")
    @on(2)
    def test_the_last_work_of_a_batch_covers_it(self, rank, size):
        tensors = [data(0, 9), data(1, 9)]
        if rank == 0:
            tensors = [scattered(-each) for each in tensors]
        batch = [dist.P2POp(dist.isend if rank else dist.irecv, tensor, 1 - rank) for tensor in tensors]
        dist.batch_isend_irecv(batch).pop().wait()
        equal(tensors, [data(0, 9), data(1, 9)])

    @on(2)
    def test_a_receive_with_a_future_can_be_waited_for_and_cancelled(self, rank, size):
        group = dist.new_group()
        work = dist.irecv(torch.empty(1), 1 - rank, group)
        future = work.get_future()
        time.sleep(0.1)  # for its thread to begin waiting
        self.assertIn("has not finished", error_of(lambda: work.wait(datetime.timedelta(milliseconds=10))))
        dist.destroy_process_group(group)
        for action in (future.wait, work.wait):
            self.assertIn("left before a message came", error_of(action))
        dist.all_reduce(tensor := torch.ones(1))
        self.assertEqual(tensor.item(), 2)

    @on(2)
    def test_futures_after_the_group_is_destroyed(self, rank, size):
        transfer = (dist.irecv if rank else dist.isend)(scattered(data(rank, 9)), 1 - rank)
        dist.barrier()
        works = [dist.all_reduce(torch.ones(1), async_op=True) for _ in range(2)]
        dist.destroy_process_group()
        equal([work.get_future().wait() for work in works], [[torch.tensor([2.0])]] * 2)
        equal(transfer.get_future().wait(), [data(0, 9)])

    def test_a_subgroup_under_gloo_opens_no_port_on_one_machine(self):
        def body(rank):
            os.environ.update(WORLD_SIZE="3", LOCAL_WORLD_SIZE="3")
            with mock.patch.object(baton._groups, "make_id", wraps=baton._groups.make_id) as make_id:
                dist.new_group([0, 1], backend="baton")
            dist.barrier()
            return [call.args for call in make_id.call_args_list]

        self.assertEqual(on_ranks(3, joined(3, body, "gloo")), [[(True,)], [], []])

    @on(4)
    def test_subgroups_and_meshes(self, rank, size):
        odd = dist.new_group([1, 3])
        if rank % 2:
            dist.broadcast(tensor := torch.tensor([rank]), 3, odd)
            self.assertEqual((tensor.item(), dist.get_rank(odd), dist.get_backend(odd)), (3, rank // 2, "baton"))
            dist.destroy_process_group(odd)
            self.assertIn("destroyed", error_of(lambda: odd.barrier().wait()))

        mesh = init_device_mesh("cpu", (2, 2))
        groups, tensors = [mesh.get_group(0), mesh.get_group(1)], [torch.tensor([rank]), torch.tensor([rank])]
        order = (0, 1) if rank in (0, 3) else (1, 0)  # each group progresses by itself
        for work in [dist.all_reduce(tensors[axis], group=groups[axis], async_op=True) for axis in order]:
            work.wait()
        self.assertEqual([tensor.item() for tensor in tensors], [2 + rank % 2 * 2, 1 + rank // 2 * 4])
        matrix = data(0, 35).view(5, 7)
        spread = distribute_tensor(matrix, mesh, [Shard(0), Shard(1)])
        equal((spread @ spread.T).redistribute(mesh, [Replicate(), Shard(0)]).full_tensor(), matrix @ matrix.T)

    def test_beside_gloo_and_again_after_destroying(self):
        def body(rank):
            dist.all_reduce(tensor := torch.ones(1), group=dist.new_group(backend="baton"))
            store = dist.distributed_c10d._get_default_store()
            for _ in range(3):
                dist.destroy_process_group()
                dist.init_process_group("baton", store=store, rank=rank, world_size=2)
                dist.all_reduce(tensor)
            return tensor.item()

        self.assertEqual(on_ranks(2, joined(2, body, "gloo")), [16, 16])

    def test_work_goes_on_unattended_and_waits_release_the_interpreter(self):
        go, finished = processes.Event(), processes.Event()

        def body(rank):
            tensor = torch.ones(1 << 20)
            if rank == 1:
                go.wait()
                dist.all_reduce(tensor)
                return finished.set()
            work = dist.all_reduce(tensor, async_op=True)
            self.assertFalse(work.is_completed())
            self.assertIn("has not finished", error_of(lambda: work.wait(datetime.timedelta(milliseconds=10))))
            go.set()
            finished.wait()
            equal(work.get_future().then(lambda future: future.value()[0].sum()).wait(), torch.tensor(2.0**21))

        def blocked(rank):
            if rank == 0:
                threading.Timer(0.2, go.set).start()
            else:
                go.wait()
            dist.barrier()

        on_ranks(2, joined(2, body))
        go.clear()
        on_ranks(2, joined(2, blocked))

    @on(2)
    def test_odd_tensors_are_right_or_refused(self, rank, size):
        with torch.inference_mode():
            frozen = torch.full([2, 3], rank + 1.0).T
        for tensor in (frozen, nn.Parameter(torch.full([3, 2], rank + 1.0)), torch._neg_view(-frozen.contiguous())):
            dist.all_reduce(tensor, ReduceOp.AVG)
            equal(tensor.detach().resolve_neg(), torch.full([3, 2], 1.5))
            frozen = torch.full([2, 3], rank + 1.0).T
        dist.broadcast(scalar := torch.tensor(rank, dtype=torch.float8_e4m3fn), 1)
        self.assertEqual(scalar.item(), 1)

        ones = torch.ones(4)
        refusals = {
            "sparse": lambda: dist.all_reduce(ones.to_sparse()),
            "on meta": lambda: dist.all_reduce(ones.to("meta")),
            "expanded": lambda: dist.all_reduce(torch.ones(1).expand(4)),
            "BAND is not supported for torch.float32": lambda: dist.all_reduce(ones, ReduceOp.BAND),
            "AVG is not supported for torch.bool": lambda: dist.all_reduce(ones.bool(), ReduceOp.AVG),
            "SUM is not supported for torch.float8": lambda: dist.all_reduce(scalar),
            "PREMUL_SUM is not": lambda: dist.all_reduce(ones, dist._make_nccl_premul_sum(2.0)),
            "needs 8 elements": lambda: dist.all_gather_into_tensor(torch.empty(7), ones),
            "a list of 2 tensors": lambda: dist.all_gather([ones], ones),
            "cannot deal 3 rows": lambda: dist.all_to_all_single(torch.empty(3), torch.ones(3)),
            "the root is 2": lambda: dist.broadcast(ones, group_src=2),
            "the tag is -1": lambda: dist.send(ones, 1 - rank, tag=-1),
        }
        for words, action in refusals.items():
            self.assertIn(words, error_of(action))
        dist.all_reduce(ones)
        equal(ones, torch.full([4], 2.0))


class OnTheDouble(unittest.TestCase):
    @on(3)
    def test_a_ring_in_a_batch_after_one_that_is_refused(self, rank, size):
        stream = cuda_double.install()
        received = on_device(-1)
        send = dist.P2POp(dist.isend, on_device(rank), (rank + 1) % size)
        refused = [send, dist.P2POp(dist.irecv, received.expand(2).as_subclass(type(received)), rank)]
        self.assertIn("expanded", error_of(lambda: dist.batch_isend_irecv(refused)))
        dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, received, (rank - 1) % size)]).pop().wait()
        stream.synchronize()
        self.assertEqual(received.item(), (rank - 1) % size)

    @on(2)
    def test_a_barrier_waits_for_collectives_and_not_for_lone_transfers(self, rank, size):
        stream = cuda_double.install()
        (dist.recv if rank else dist.send)(on_device(0), 1 - rank)  # the first waits for both
        dist.all_reduce(total := on_device(1), async_op=True)
        tensor = on_device(rank)
        receive = dist.irecv(tensor, 1) if rank == 0 else None
        dist.group.WORLD.barrier().wait()
        self.assertEqual(total.item(), 2)
        (receive or dist.isend(tensor, 0)).wait()
        dist.all_reduce(tensor)
        stream.synchronize()
        self.assertEqual(tensor.item(), 2)

    def test_an_unmatched_call_does_not_hold_up_the_exit(self):
        def body(rank):
            baton.torch._joining._SECONDS_TO_FINISH_AT_EXIT = 1
            stream = cuda_double.install()
            dist.all_reduce(tensor := on_device(1))
            stream.synchronize()
            if rank == 1:
                signal.pause()
            dist.all_reduce(tensor)

        with Ranks(2, joined(2, body, timeout=10 * PATIENCE)) as ranks:
            self.assertEqual(ranks.results([0]), [None])


def with_hook(state, hook):
    def wrap(model):
        model = DistributedDataParallel(model)
        model.register_comm_hook(state, hook)
        return model

    return wrap


def sharded(model):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for layer in (model[0], model[2], model):
        fully_shard(layer, mesh=mesh)
    return model


def train(wrap, rank):
    torch.manual_seed(0)
    model = wrap(
        nn.Sequential(nn.Linear(33, 300), nn.Tanh(), nn.Linear(300, 300), nn.LayerNorm(300), nn.Linear(300, 5))
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    torch.manual_seed(rank + 1)
    for _ in range(8):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(torch.randn(16, 33)), torch.randn(16, 5)).backward()
        optimizer.step()
    weights = [each.full_tensor() if hasattr(each, "full_tensor") else each for each in model.parameters()]
    return torch.cat([each.detach().flatten() for each in weights]).numpy()


class Training(unittest.TestCase):
    def check(self, wrap, sizes=(2, 4), wrap_for_gloo=None):
        trained_alone = train(lambda model: model, 0)
        for size in sizes:
            ours = on_ranks(size, joined(size, functools.partial(train, wrap)))
            gloos = on_ranks(size, joined(size, functools.partial(train, wrap_for_gloo or wrap), "gloo"))
            for weights in ours:
                equal(weights, ours[0])
            assert_close(ours[0], gloos[0], rtol=0, atol=1e-6)
            self.assertGreater(abs(ours[0] - trained_alone).max(), 1e-2)
            print(f"{size} ranks: at most {abs(ours[0] - gloos[0]).max():.1e} from Gloo's weights", file=sys.stderr)

    def test_ddp(self):
        self.check(functools.partial(DistributedDataParallel, bucket_cap_mb=0.1))
        self.check(functools.partial(DistributedDataParallel, static_graph=True, gradient_as_bucket_view=True), [2])

    def test_ddp_with_hooks(self):
        self.check(with_hook(None, default_hooks.fp16_compress_hook), [2])
        self.check(
            with_hook(powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2), powerSGD_hook.powerSGD_hook), [2]
        )

    def test_fsdp(self):
        # In PyTorch 2.7, Gloo's reduce_scatter gives the sum when it is asked for the average.
        self.check(sharded, wrap_for_gloo=DistributedDataParallel if torch.__version__ < "2.8" else None)


class Faults(unittest.TestCase):
    def test_a_death_is_named_by_pending_and_later_calls(self):
        def body(rank):
            model = DistributedDataParallel(nn.Linear(4, 4))
            loss = model(torch.ones(4)).sum()
            receive = dist.irecv(torch.empty(1), (rank + 1) % 3)
            dist.barrier()
            if rank == 1:
                time.sleep(0.3)
                os.kill(os.getpid(), signal.SIGKILL)
            work = dist.all_reduce(torch.ones(1), async_op=True)
            actions = (loss.backward, work.wait, work.get_future().wait, receive.wait, dist.barrier)
            errors = [error_of(action) for action in actions]
            self.assertRaises(dist.DistBackendError, dist.barrier)
            dist.destroy_process_group()
            return errors

        with Ranks(3, joined(3, body)) as ranks:
            for errors in ranks.results([0, 2]):
                for error in errors:
                    self.assertIn("rank 1 has died", error)

    def test_a_timeout_names_the_late_rank(self):
        def body(rank):
            group = dist.new_group(timeout=datetime.timedelta(seconds=1))
            dist.barrier()
            if rank == 2:
                signal.pause()
            return error_of(lambda: dist.all_reduce(torch.ones(1), group=group))

        with Ranks(3, joined(3, body)) as ranks:
            for error in ranks.results([0, 1]):
                self.assertRegex(error, r"timed out after 1 s in all_reduce, waiting for rank 2 to make the same call")

    def test_a_barrier_may_have_its_own_timeout(self):
        def body(rank):
            options = dist.distributed_c10d.BarrierOptions()
            options.timeout = datetime.timedelta(seconds=0.1)
            return signal.pause() if rank else error_of(lambda: dist.group.WORLD.barrier(options).wait())

        with Ranks(2, joined(2, body)) as ranks:
            self.assertIn("timed out after 0.1 s in barrier, waiting for rank 1", ranks.results([0])[0])

    def test_split_sizes_that_disagree(self):
        def body(rank):
            received = [1, 3] if rank == 0 else [1, 2]
            exchange = functools.partial(dist.all_to_all_single, torch.empty(sum(received)), torch.ones(2 + 2 * rank))
            return error_of(lambda: (exchange(received, [1 + rank] * 2), dist.barrier()))

        for error in on_ranks(2, joined(2, body)):
            self.assertIn("rank 0 failed in all_to_all: rank 1 sends 8 bytes where 12 are expected", error)

    def test_lists_of_sizes_that_disagree(self):
        def body(call, rank):
            blocks = [torch.ones(4), torch.ones(2 - rank)]
            return error_of(lambda: (call(blocks, blocks[rank].clone()), dist.barrier()))

        for call, words in (
            (dist.all_gather, "rank 0 failed in all_gather: rank 1 sends 4 bytes where 8 are"),
            (lambda blocks, own: dist.reduce_scatter(own, blocks), "reduce_scatter: rank 0 sends 8 bytes where 4 are"),
        ):
            for error in on_ranks(2, joined(2, functools.partial(body, call))):
                self.assertIn(words, error)

    def test_a_rank_that_ends_on_an_exception_does_not_hang_the_others(self):
        def body(rank):
            return error_of(dist.barrier) if rank else None

        self.assertIn("rank 0 has left the group, but rank 1 waits for it in barrier", on_ranks(2, joined(2, body))[1])


class Torchrun(unittest.TestCase):
    def test_restarts_after_a_death_and_records_a_trace(self):
        with tempfile.TemporaryDirectory() as folder:
            options = ["--nproc-per-node=2", "--max-restarts=1", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
            program = Path(__file__).with_name("restarted.py")
            command = [sys.executable, "-m", "torch.distributed.run", *options, "--local-addr=127.0.0.1", program]
            trace = f"{folder}/trace"
            run = functools.partial(subprocess.run, capture_output=True, text=True, timeout=PATIENCE)
            job = run(command, env=os.environ | {"BATON_TRACE": trace})
            self.assertEqual((job.returncode, job.stdout.count("sum 3")), (0, 2), job.stderr)
            self.assertRegex(run([BUILD / "bin/baton", "report", trace]).stdout, r"all_reduce at restarted.py:\d+")
