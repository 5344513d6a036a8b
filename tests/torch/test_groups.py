"""Groups of real processes, through the library under baton.torch. It needs no PyTorch."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from baton import _groups
from baton._groups import NOTHING, Element, Group, Operator, Pattern, collective, transfer
from ranks import BUILD, PATIENCE, Ranks, error_of, on_ranks, processes, until

TIMEOUT = PATIENCE * 10**9
BARRIER = collective(Pattern.BARRIER, [NOTHING], [NOTHING])


def extent(numbers):
    return numbers.buffer_info()[0], len(numbers) * numbers.itemsize


def sum_of(data):
    return collective(Pattern.ALL_REDUCE, [data], [data], 0, Operator.SUM, Element.INT64)


def total(group, value, count=1):
    numbers = array("q", [value]) * count
    group.run(sum_of(extent(numbers)))
    assert numbers == numbers[:1] * count
    return numbers[0]


def joined(size, body, prepare=lambda rank: None):
    """Rank 0 makes the id."""
    ids = processes.SimpleQueue()

    def rank_main(rank):
        prepare(rank)
        group_id = ids.get() if rank else _groups.make_id(False)
        for _ in range(size - 1 if rank == 0 else 0):
            ids.put(group_id)
        return body(Group.form(group_id, rank, size, TIMEOUT), rank)

    return rank_main


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def baton(*words):
    return subprocess.run([BUILD / "bin/baton", *map(str, words)], capture_output=True, text=True, check=True).stdout


def run_alone(function, *wrapper, **environment):
    """In a new interpreter."""
    command = [*wrapper, sys.executable, "-B", "-c", f"import test_groups; test_groups.{function.__name__}()"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE)


def errors_after_death(victim, prepare=lambda rank: None):
    """The victim dies among large transfers."""

    def body(group, rank):
        idle = array("q", [0])
        receive = group.start_transfer(transfer(True, (rank + 1) % 3, 1, extent(idle)))
        sent, received = array("q", [0]) * (1 << 18), array("q", [0]) * (1 << 18)

        def work():
            group.run(BARRIER)
            if rank == victim:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
            while True:
                send = group.start_transfer(transfer(False, (rank + 1) % 3, 0, extent(sent)))
                group.start_transfer(transfer(True, (rank - 1) % 3, 0, extent(received))).wait()
                send.wait()
                group.run(sum_of(extent(sent)))

        return [error_of(action) for action in (work, receive.wait, lambda: group.run(BARRIER), group.check)]

    with Ranks(3, joined(3, body, prepare)) as ranks:
        return {error for errors in ranks.results({0, 1, 2} - {victim}) for error in errors}


class Faults(unittest.TestCase):
    def assert_name(self, errors, rank):
        for error in errors:
            self.assertRegex(error, f"rank {rank} has died|with rank {rank} failed")

    def test_a_death_is_named(self):
        for victim in (0, 2):
            self.assert_name(errors_after_death(victim), victim)

    def test_a_death_is_seen_although_a_forked_child_lives_on(self):
        over = processes.Event()

        def body(group, rank):
            if rank == 0:
                return error_of(lambda: group.run(BARRIER))
            if os.fork() == 0:
                os.write(writer, error_of(lambda: group.run(BARRIER)).encode())
                over.wait(PATIENCE)
                os._exit(0)
            die()

        reader, writer = os.pipe()
        with Ranks(2, joined(2, body)) as ranks:
            self.assertEqual(ranks.results([0]), ["baton: rank 1 has died"])
            self.assertIn(b"a forked child cannot use", os.read(reader, 999))
            over.set()

    def test_a_death_is_seen_after_the_maker_of_the_id_has_gone(self):
        maker_gone, summed = processes.Event(), processes.Barrier(2)

        def body(group, rank):
            if rank == 0:
                return None
            pair = group.subset([1, 2], TIMEOUT)
            maker_gone.wait()
            self.assertEqual(total(pair, rank), 3)
            summed.wait()
            return die() if rank == 2 else error_of(lambda: pair.run(BARRIER))

        with Ranks(3, joined(3, body)) as ranks:
            ranks.results([0])
            maker_gone.set()
            self.assertIn("rank 2 has died", ranks.results([1])[0])

    def test_a_stopped_rank_is_named_and_writes_nothing_once_it_goes_on(self):
        posted, failed, sent = (processes.Event() for _ in range(3))
        formed = processes.Barrier(2)

        def body(group, rank):
            numbers = array("q", [rank]) * (1 << 18)
            formed.wait()
            if rank == 1:
                posted.wait()
                os.kill(os.getpid(), signal.SIGSTOP)
                error = error_of(lambda: group.start_transfer(transfer(False, 0, 0, extent(numbers))).wait())
                sent.set()
                return error
            group.set_timeout(10**8)
            receive = group.start_transfer(transfer(True, 1, 0, extent(numbers)))
            posted.set()
            error = error_of(receive.wait)
            failed.set()
            sent.wait()
            self.assertFalse(any(numbers))
            return error

        with Ranks(2, joined(2, body)) as ranks:
            failed.wait(PATIENCE)
            os.waitid(os.P_PID, ranks.processes[1].pid, os.WSTOPPED)
            os.kill(ranks.processes[1].pid, signal.SIGCONT)
            expected = "waiting for a message from rank 1 with tag 0; computing or stopped: rank 1"
            self.assertEqual(ranks.results(), [f"baton: rank 0 timed out after 0.1 s in recv, {expected}"] * 2)

    def test_a_message_of_the_wrong_length_is_an_error(self):
        for count, words in ((1, "rank 1 sent 8 bytes where 16 were expected"), (3, "rank 1 sent more than the 16")):

            def body(group, rank, count=count):
                numbers = array("q", [0]) * (count if rank else 2)
                return error_of(lambda: group.start_transfer(transfer(rank == 0, 1 - rank, 0, extent(numbers))).wait())

            self.assertIn(words, on_ranks(2, joined(2, body))[0])

    def test_a_block_that_is_shorter_than_its_room_is_an_error(self):
        def body(group, rank):
            numbers = [array("q", [0]) * count for count in (4, 2 - rank)]
            blocks = list(map(extent, numbers))
            order = collective(Pattern.ALL_GATHER, [blocks[rank]], blocks, varying=True)
            return error_of(lambda: (group.run(order), group.run(BARRIER)))

        for error in on_ranks(2, joined(2, body)):
            self.assertIn("rank 1 sends 8 bytes where 16 are expected", error)

    def test_leaving_a_subgroup_ends_a_wait_for_a_message_and_spares_the_group(self):
        def body(group, rank):
            subgroup, number = group.subset([0, 1], TIMEOUT), array("q", [0])
            receive = subgroup.start_transfer(transfer(True, 1 - rank, 0, extent(number)))
            with ThreadPoolExecutor() as threads:
                error = threads.submit(error_of, receive.wait)
                self.assertFalse(receive.wait(10**7) or receive.wait(10**7))
                subgroup.leave()
            return error.result(), total(group, 1)

        self.assertEqual(on_ranks(2, joined(2, body)), [("baton: the group was left before a message came", 2)] * 2)


def span_two_hosts():
    def move(rank):
        if rank != 0:
            with open("/run/netns/two") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0

    def body(group, rank):
        return total(group, rank), total(group, 1, 100_000), total(group.subset([2, 0, 1], TIMEOUT), 2)

    print(json.dumps([on_ranks(3, joined(3, body, move)), list(errors_after_death(2, move))]))


def sum_on_two_ranks():
    print(on_ranks(2, joined(2, lambda group, rank: total(group, rank + 1))))


def live_beside_mpi():
    mpi = ctypes.CDLL("libmpi_abi.so.1")
    world, byte, rank = ctypes.c_void_p(0x101), ctypes.c_void_p(0x247), ctypes.c_int()
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(world, ctypes.byref(rank))
    for _ in range(2):
        group_id = ctypes.create_string_buffer(b"" if rank else _groups.make_id(True), 128)
        mpi.MPI_Bcast(group_id, 128, byte, 0, world)
        print(total(Group.form(group_id.raw, rank.value, 2, TIMEOUT), 21))
    mpi.MPI_Finalize()


def be_late_in_a_trace():
    def body(group, rank):
        for _ in range(3):
            time.sleep(0.05 * rank)
            _groups.note_caller(("no library",))
            total(group, rank)
        numbers = array("q", [rank]) * (1 << 18)
        group.start_transfer(transfer(rank == 0, 1 - rank, 0, extent(numbers))).wait()
        group.start(BARRIER).wait(TIMEOUT)
        group.leave()
        ctypes.CDLL(None).exit(0)  # which, unlike a child of multiprocessing, waits for the trace to be stored

    with Ranks(2, joined(2, body)) as ranks:
        for process in ranks.processes:
            process.join()


class Company(unittest.TestCase):
    def test_on_two_hosts(self):
        hosts = Path(__file__).parents[1] / "lab/hosts"
        if (trial := subprocess.run([hosts, "true"], capture_output=True)).returncode != 0:
            self.skipTest(f"network namespaces cannot be made here: {trial.stderr}")
        job = run_alone(span_two_hosts, hosts)
        self.assertEqual(job.returncode, 0, job.stderr)
        sums, errors = json.loads(job.stdout)
        self.assertEqual(sums, [[3, 3, 6]] * 3)
        for error in errors:
            self.assertRegex(error, "rank 2 has died|(with|lost) rank 2")

    def test_beside_mpi(self):
        job = run_alone(live_beside_mpi, BUILD / "bin/baton", "run", "-n", "2")
        self.assertEqual((job.returncode, job.stdout), (0, "42\n" * 4), job.stderr)

    def test_a_supplied_algorithm_serves_them(self):
        steps = "send input[0] to {0}\nreceive scratch[0] from {0}\nwait\nreduce {1} to output[0]\n"
        with tempfile.NamedTemporaryFile("w") as file:
            file.write("baton-algorithm 1\nname swap\ncollective allreduce\nranks 2\n")
            file.write("rank 0\n" + steps.format(1, "input[0] scratch[0]"))
            file.write("rank 1\n" + steps.format(0, "scratch[0] input[0]"))
            file.flush()
            job = run_alone(sum_on_two_ranks, BATON_COLLECTIVE_FILES=file.name, BATON_COLLECTIVE_EXPLAIN="on")
        self.assertEqual(job.stdout, "[3, 3]\n", job.stderr)
        self.assertRegex(job.stderr, "all_reduce of 8 bytes.*swap")

    def test_status_says_who_waits_for_whom(self):
        def body(group, rank):
            number = array("q", [0])
            group.start_transfer(transfer(True, 0, 7, extent(number))).wait() if rank else total(group, 0)

        with Ranks(2, joined(2, body)) as ranks:
            first = ranks.processes[0].pid
            until(lambda: "cycle" in subprocess.getoutput(f"'{BUILD}/bin/baton' status {first}"))
            status = baton("status", first)
        self.assertIn("in all_reduce, waiting for rank 1 to make the same call", status)
        self.assertIn("in recv, waiting for a message from rank 0 with tag 7", status)
        self.assertIn("cycle: rank 0 -> 1 -> 0", status)

    def test_a_trace_shows_where_ranks_wait(self):
        with tempfile.TemporaryDirectory() as folder:
            job = run_alone(be_late_in_a_trace, BATON_TRACE=f"{folder}/trace")
            self.assertEqual((job.returncode, job.stderr), (0, ""))
            report = baton("report", f"{folder}/trace")
        self.assertRegex(report, r"Late arrivals .* in all_reduce at test_groups.py:\d+")
        self.assertRegex(report, r"Messages +1 with 2.00 MiB")


class OnTheDouble(unittest.TestCase):
    """What baton.torch asks for CUDA tensors, with a double of the driver."""

    def test_collectives_and_transfers_follow_a_stream(self):
        checked = processes.Barrier(2)

        def body(group, rank):
            driver = ctypes.CDLL("libcuda.so.1")

            def cuda(name, *arguments):
                self.assertEqual(driver[name](*arguments), 0, name)

            def on_device(numbers):
                address, (data, size) = ctypes.c_void_p(), extent(numbers := array("q", numbers))
                cuda("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
                cuda("cuMemcpyAsync", address, ctypes.c_void_p(data), ctypes.c_size_t(size), stream)
                cuda("cuStreamSynchronize", stream)
                return address.value, size

            def read(data):
                numbers = array("q", bytes(data[1]))
                cuda("cuMemcpyAsync", *map(ctypes.c_void_p, (extent(numbers)[0], *data)), stream)
                cuda("cuStreamSynchronize", stream)
                return list(numbers)

            context, stream = ctypes.c_void_p(), ctypes.c_void_p()
            cuda("cuInit", 0)
            cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
            cuda("cuCtxSetCurrent", context)
            cuda("cuStreamCreateWithPriority", ctypes.byref(stream), 0, 0)
            lane, where = group.subset([0, 1], TIMEOUT), (0, stream.value)
            data, whole, received = on_device([rank + 1, 10]), on_device([0] * 4), on_device([0] * 2)
            lane.enqueue(collective(Pattern.ALL_GATHER, [data], [whole]), *where)
            lane.enqueue_transfers([transfer(False, 1 - rank, 0, data), transfer(True, 1 - rank, 0, received)], *where)
            lane.enqueue(sum_of(data), *where)
            self.assertEqual(total(group, 1), 2)
            self.assertEqual([read(whole), read(received), read(data)], [[1, 10, 2, 10], [2 - rank, 10], [3, 20]])

            blocks = [on_device([rank * 10 + to] * (1 + to)) for to in range(2)]
            results = [on_device([-1] * (1 + rank)) for _ in range(2)]
            lane.enqueue(collective(Pattern.ALL_TO_ALL, blocks, results, varying=True), *where)
            self.assertEqual(list(map(read, results)), [[rank] * (1 + rank), [10 + rank] * (1 + rank)])
            self.assertIn("the group uses cuda:0", error_of(lambda: lane.enqueue(BARRIER, 1, stream.value)))

            checked.wait()
            if rank == 1:
                die()
            return error_of(lambda: (lane.enqueue(sum_of(data), *where), lane.finish_queued()))

        with Ranks(2, joined(2, body)) as ranks:
            self.assertIn("rank 1 has died", ranks.results([0])[0])
