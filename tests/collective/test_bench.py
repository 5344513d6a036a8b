"""`baton bench collectives`, which is also an unchanged MPI program for the example in the docs of algorithms."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TESTED_BUILD"])
BATON = str(BUILD / "bin/baton")
DOCS = Path(__file__).parents[2] / "docs/algorithms.md"


def bench(options, launcher=(), **environment):
    command = [*launcher, BATON, "bench", "collectives", "--calls", "1", *options.split()]
    return subprocess.run(command, env=os.environ | environment, text=True, capture_output=True, timeout=60)


class Bench(unittest.TestCase):
    def report(self, options, launcher=(), **environment):
        done = bench(f"--json {options}", launcher, **environment)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        report = json.loads(done.stdout)
        self.assertEqual({row[way]["wrong"] for row in report["sizes"] for way in ("out_of_place", "in_place")}, {0})
        return report

    def test_sizes_and_bandwidths_are_those_of_nccl_tests(self):
        cases = [  # with the bytes and the count of the last size, and the bus factor
            ("allreduce -d int8 -o product", 65536, 65536, 4 / 3),
            ("reduce-scatter -d double -o min", 65520, 2730, 2 / 3),
            ("allgather -d uint32", 65532, 5461, 2 / 3),
            ("AllToAll -d int64", 65520, 2730, 2 / 3),
            ("broadcast", 65536, 16384, 1),
            ("reduce -d uint8 -o max", 65536, 65536, 1),
        ]
        for options, size, count, factor in cases:
            row = self.report(f"{options} -n 3 -b 1 -e 64k -f 16")["sizes"][-1]
            figures = row["out_of_place"]
            self.assertEqual((row["bytes"], row["count"]), (size, count))
            self.assertAlmostEqual(figures["algorithm_gb_per_second"], size / figures["microseconds"] / 1e3)
            self.assertAlmostEqual(figures["bus_gb_per_second"], figures["algorithm_gb_per_second"] * factor)

    def test_it_joins_a_job_and_uses_device_memory(self):
        double = str(BUILD / "tests/double")
        report = self.report("--join --memory cuda -b 8 -e 1M -f 64", (BATON, "run", "-n", "3"), LD_LIBRARY_PATH=double)
        self.assertEqual((report["ranks"], report["memory"]), (3, "cuda"))

    def test_mistakes_are_named(self):
        mistakes = {"-b 2M -e 1M": "more than --to", "-d half": "half not in", "-b 1 -e 2": "no size reaches 4 bytes"}
        for options, text in mistakes.items():
            done = bench(options)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(text, done.stderr)

    def test_the_algorithms_in_the_docs_serve_it(self):
        source = re.findall(r"```cpp\n(.*?)```", DOCS.read_text(), re.S)[0]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "swap.alg").write_text(re.findall(r"```text\n(.*?)```", DOCS.read_text(), re.S)[0])
            compiler = [BUILD / "bin/mpicxx", "-std=c++20", "-Wall", "-Wextra", "-Werror", "-xc++", "-", "-xnone"]
            subprocess.run(compiler, input=source, text=True, cwd=folder, check=True)
            ran = subprocess.check_output([BATON, "run", "-n", "4", "./a.out"], text=True, cwd=folder, timeout=60)
            self.assertEqual(ran, "4\n")
            settings = {
                "BATON_COLLECTIVE_FILES": f"{folder}/ring.alg:{folder}/swap.alg",
                "BATON_COLLECTIVE_EXPLAIN": "on",
                "LD_LIBRARY_PATH": str(BUILD / "tests/double"),
            }
            for options, name in ("-n 4", "my-ring"), ("-n 4 --memory cuda", "my-ring"), ("-n 2", "swap"):
                done = bench(f"{options} -b 4100 -e 2M -f 256", **settings)
                self.assertEqual(done.returncode, 0, done.stderr)
                self.assertIn(f": {name}, which the user supplied", done.stderr)
