"""Jobs on two hosts made of network namespaces: over tcp, or, inside the guest of `make lab`, over Soft-RoCE."""

import os
import re
import subprocess
import unittest
from pathlib import Path

BUILD = Path(os.environ["TESTED_BUILD"])
RDMA = "LAB_RDMA" in os.environ
HOSTS = [str(Path(__file__).with_name("hosts")), *["--rdma"] * RDMA]
RUN = f'timeout 900 {BUILD}/bin/baton run --hosts "$LAB_HOSTS"'


def on_first_host(script, **environment):
    return subprocess.run(
        [*HOSTS, "bash", "-c", script],
        env=os.environ | environment | {"BATON_NETWORK_REPORT": "on"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def setUpModule():
    if not RDMA and (trial := on_first_host("true")).returncode != 0:
        raise unittest.SkipTest(f"network namespaces cannot be made here: {trial.stdout}")


class TwoHosts(unittest.TestCase):
    def succeed(self, arguments, **environment):
        result = on_first_host(f"{RUN} {arguments}", **environment)
        self.assertEqual(result.returncode, 0, result.stdout)
        for host in ("one", "two"):
            self.assertRegex(
                result.stdout, f"on {host} uses " + (f"verbs;ofi_rxm on roce_{host}" if RDMA else "tcp.* wire")
            )
        return result.stdout

    def test_a_job_mixes_the_network_with_shared_memory(self):
        self.assertIn("the ring works", self.succeed(f"-n 4 {BUILD}/tests/lab_ring 2"))

    def test_a_cut_link_ends_the_job_and_names_the_peer(self):
        cut_once_running = "{ while read -r line && echo $line && [[ $line != *works ]]; do :; done; "
        cut_once_running += "ip -netns two link set dev wire down; cat; }"
        job = f"{{ {RUN} -n 2 {BUILD}/tests/lab_ring 1000000 2>&1; echo status $?; }}"
        until_both_ranks_end = "while grep -qsx lab_ring /proc/[0-9]*/comm; do sleep 0.1; done"
        result = on_first_host(
            f"{job} | {cut_once_running}; {until_both_ranks_end}", BATON_NETWORK_TIMEOUT="20" if RDMA else "2"
        )
        self.assertIn("status 1\n", result.stdout)
        self.assertIn("baton: rank 0 on one has lost rank 1 on two: ", result.stdout)

    @unittest.skipUnless(RDMA, "over tcp it runs on fake nodes")
    def test_the_transport_suite_passes(self):
        self.succeed(f"-n 2 {BUILD}/tests/job_test --gtest_filter='Transport.*'")

    @unittest.skipUnless(RDMA, "the fault is in libfabric's verbs")
    def test_an_endpoint_closes_with_frames_unread(self):
        self.succeed(f"-n 2 {BUILD}/tests/job_test --gtest_filter='Closing.*'", MALLOC_PERTURB_="90")

    # With no helper, only the device can have filled the early receive.
    @unittest.skipUnless(RDMA, "over tcp it runs on fake nodes")
    def test_the_ordering_suite_passes_with_reads_and_writes(self):
        output = self.succeed(f"-n 2 {BUILD}/tests/job_test --gtest_filter='Ordering.*'", BATON_HELPER_THREAD="off")
        for counter in ("network_bytes_read", "network_bytes_written", "offers_used"):
            values = [int(value) for value in re.findall(rf"{counter} (\d+)", output)]
            print(f"{counter}: {values}")
            self.assertTrue(len(values) == 2 and min(values) > 0, output)
