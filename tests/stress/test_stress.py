"""Long runs, sudden deaths and exhausted limits. JobTest checks that each leaves no process behind.

STRESS_MINUTES, STRESS_KILLS and STRESS_SEED choose how long, how many and which.
"""

import contextlib
import os
import random
import signal
import statistics
import time
import unittest
from pathlib import Path

from jobs import ACTOR, BATON, BUILD, JobTest, Outcome

MINUTES = float(os.environ.get("STRESS_MINUTES", "60"))
KILLS = int(os.environ.get("STRESS_KILLS", "1000"))
SEED = int(os.environ.get("STRESS_SEED", "1"))

# Ranks, threads in each, nodes.
SHAPES = [(2, 1, 1), (3, 2, 1), (5, 1, 1), (2, 4, 1), (4, 2, 2), (3, 1, 3)]
# What traffic prints after each spell, and how far each may rise once the job has warmed up.
ALLOWANCES = {"KiB of heap": 4096, "KiB of shared memory": 4096, "mappings": 16, "descriptors": 2}


def traffic(shape, seed, seconds, *options):
    ranks, threads, nodes = shape
    return [BATON, "run", "-n", ranks, "--fake-nodes", nodes, *options, BUILD / "tests/traffic", seed, seconds, threads]


class Stress(JobTest):
    def setUp(self):
        super().setUp()
        self.shared = set(os.listdir("/dev/shm"))

    def assert_nothing_is_left(self):
        self.wait_until(lambda: not self.processes())
        self.assertEqual(list(self.folder.iterdir()), [])
        self.assertEqual([name for name in set(os.listdir("/dev/shm")) - self.shared if "baton" in name], [])


class Traffic(Stress):
    def test_data_is_right_and_memory_stays_flat(self):
        seconds = 60 * MINUTES / len(SHAPES)
        for number, shape in enumerate(SHAPES):
            with self.subTest(shape=shape):
                job = self.start(*traffic(shape, SEED * 100 + number, seconds, "--timeout", round(seconds) + 300))
                output, errors = job.communicate()
                self.assertEqual((job.returncode, errors.decode()), (0, ""))
                self.check_flat(shape, [[int(word) for word in line.split()] for line in output.splitlines()])
                self.assert_nothing_is_left()

    def check_flat(self, shape, spells):
        rounds, *columns = zip(*spells, strict=True)
        third = max(len(spells) // 3, 1)
        print(f"\n{shape[0]} ranks of {shape[1]} threads on {shape[2]} nodes: {rounds[-1]} rounds")
        for (name, allowance), column in zip(ALLOWANCES.items(), columns, strict=True):
            middle, end = (statistics.median_low(part) for part in (column[-2 * third :][:third], column[-third:]))
            print(f"  {name}: {middle} in the middle third, {end} in the last", flush=True)
            self.assertLessEqual(end, middle + allowance, name)


class Kills(Stress):
    def test_any_process_may_die_at_any_moment(self):
        chance = random.Random(SEED)
        slowest = 0.0
        for number in range(KILLS):
            shape = chance.choice(SHAPES)
            job = self.start(*traffic(shape, number, 999))
            # From the launcher's first millisecond to well after libfabric has loaded.
            time.sleep(10 ** chance.uniform(-3.3, -0.2))
            victim = chance.choice(self.processes() or [job.pid])
            name = ""
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                name = Path(f"/proc/{victim}/comm").read_text().strip()
            os.kill(victim, signal.SIGKILL)
            killed = time.monotonic()
            outcome = self.finish(job)
            self.assert_nothing_is_left()
            slowest = max(slowest, time.monotonic() - killed)
            self.assertNotIn("wrong data", outcome.errors, f"kill {number}")
            self.assertNotEqual(outcome.status, 0, f"kill {number}")
            if name == "traffic":
                self.assertRegex(outcome.errors, r"rank \d was killed by signal 9")
        print(f"\n{KILLS} kills; the slowest job took {slowest:.2f} s to vanish")


class Sizes(Stress):
    def test_collectives_of_three_gibibytes(self):
        words = ["--gtest_also_run_disabled_tests", "--gtest_filter=*Gibibytes*"]
        outcome = self.job(2, BUILD / "tests/mpi_collective_test", *words)
        self.assertEqual(outcome.status, 0, outcome.output + outcome.errors)

    def test_every_rank_exits_with_3_a_thousand_times(self):
        self.assertEqual({self.job(2, ACTOR, "init", "exit=3").status for _ in range(1000)}, {3})


class Limits(Stress):
    """With too little of something, a job either runs or says what it lacks."""

    def sweep(self, option, values, complaint, *options):
        for shape in (SHAPES[1], SHAPES[4]):
            outcomes = []
            for value in values:
                with self.subTest(shape=shape, limit=value):
                    words = traffic(shape, SEED, 0, "--timeout", 50, *options)
                    outcomes.append(self.command("prlimit", f"{option}={value}", *words))
                    self.judge(outcomes[-1], complaint)
            self.assertEqual((outcomes[0].status != 0, outcomes[-1].status), (True, 0), "the sweep spans the limit")

    def judge(self, outcome: Outcome, complaint):
        self.assert_nothing_is_left()
        self.assertNotRegex(outcome.errors, "wrong data|time limit|killed by signal")
        if outcome.status != 0:
            self.assertRegex(outcome.errors, complaint)

    def test_descriptors(self):
        self.sweep("--nofile", [*range(24, 40), 64], "open files")

    def test_address_space(self):
        self.sweep("--as", [int(2 ** (23 + step / 3)) for step in range(28)], "(?i)memory|bad_alloc|thread|map")

    def test_file_size(self):
        self.sweep("--fsize", [1 << bits for bits in range(10, 38, 2)], "(?i)file size|too large")


if __name__ == "__main__":
    unittest.main()
