"""Soft-RoCE through a bridge that loses packets as they leave its ports. `make lab` runs this on the first host.

The guest's clock counts instructions, so the times depend on nothing outside it. The losses are not seeded.
"""

import json
import math
import os
import re
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path

BUILD = Path(os.environ["TESTED_BUILD"])
BATON = BUILD / "bin/baton"
PORTS = ("one", "two")
TIMEOUT = 4.096e-6 * 2**18
ON_SWITCH = ("nsenter", "--net=/run/netns/switch")
ROCE = "protocol ip u32 match ip protocol 17 0xff match ip dport 4791 0xffff"
ZERO_BYTE_WRITE = f"{ROCE} match u16 60 0xffff at 2 match u8 0x0a 0xff at 28"
ACK_BYTES, GUARD_BYTES = 62, 74


def output_of(*command, script=None):
    result = subprocess.run(command, input=script or "", capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}: {result.stdout[-2000:]}{result.stderr}"
    return result.stdout + result.stderr


def on_each_port(*lines, options=()):
    script = "".join(line.format(port=port) + "\n" for port in PORTS for line in lines)
    return output_of(*ON_SWITCH, "tc", *options, "-batch", "-", script=script)


def job(*words, guards="auto", silence=600):
    """Both ranks share one processor, so neither spins."""
    settings = {"NETWORK_GUARDS": guards, "NETWORK_TIMEOUT": silence, "COUNTERS": "on", "SPIN_MICROSECONDS": 0}
    environment = [f"BATON_{name}={value}" for name, value in settings.items()]
    environment += [f"LD_PRELOAD={BUILD}/tests/liblab_long_timeout.so"]
    return ["env", *environment, BATON, "run", "--hosts", os.environ["LAB_HOSTS"], "-n", "2", *words]


class Relay:
    """One run, in which every byte was right."""

    def __init__(self, size, count, *more, guards="auto", options=()):
        output = output_of(*job(*options, BUILD / "tests/lab_relay", str(size), str(count), *more, guards=guards))
        self.seconds = sorted(int(time) / 1e6 for time in re.findall(r"^took (\d+)$", output, re.MULTILINE))
        assert len(self.seconds) == count, output[-2000:]
        self.counters = Counter()
        for name, value in re.findall(r"(network_\w+) (\d+)", output):
            self.counters[name] += int(value)
        self.timeouts = sum(time > TIMEOUT / 2 for time in self.seconds)  # messages that met one
        self.tail = self.seconds[math.ceil(0.995 * count) - 1]
        self.guards = round(self.counters["network_guards"] / self.counters["network_frames"])
        print(
            f"\n  {count} of {size} B, guards {guards}: median {1e3 * self.seconds[count // 2]:.2f} ms, "
            f"99.5% {1e3 * self.tail:.2f} ms, {self.timeouts} timed out; {self.counters['network_guards']} guards",
            end=" ",
            flush=True,
        )


def predict(rate, size, guards, *copies):
    """Each pattern's chance."""
    remedies = [f"--guards={guards}", *copies]
    answer = output_of(BATON, "loss", f"--rate={rate}", f"--size={size}", "--soft-roce", "--json", *remedies)
    return json.loads(answer)["as_given"]["patterns"]


def chance_of_delay(patterns):
    """For a short message, whose sender waits for no ACK."""
    return sum(patterns.values()) - patterns["last_ack"]


class Loss(unittest.TestCase):
    def setUp(self):
        on_each_port("qdisc add dev {port} clsact", "qdisc add dev {port} root netem limit 100000")
        self.addCleanup(on_each_port, "qdisc delete dev {port} clsact", "qdisc delete dev {port} root")

    def lose(self, rate):
        on_each_port(f"qdisc change dev {{port}} root netem limit 100000 loss {100 * rate}%")

    def count_guards(self):
        on_each_port(f"filter add dev {{port}} ingress {ZERO_BYTE_WRITE} action pass")

    def guards_on_the_wire(self):
        counts = re.findall(r"Sent \d+ bytes (\d+) pkt", on_each_port("filter show dev {port} ingress", options=["-s"]))
        self.assertEqual(len(counts), len(PORTS))
        return sum(map(int, counts))

    def attach(self):
        output_of(*ON_SWITCH, BATON, "loss", "attach", *PORTS)

    def detach(self):
        """Returns the bytes of the copies."""
        return sum(map(int, re.findall(r"in (\d+) bytes", output_of(*ON_SWITCH, BATON, "loss", "detach", *PORTS))))

    def check_model(self, relay, chance):
        """It must lie in the count's 99.99% confidence interval."""
        count = len(relay.seconds)
        terms = [(1 - chance) ** count]
        for each in range(relay.timeouts):
            terms.append(terms[-1] * (count - each) / (each + 1) * chance / (1 - chance))
        print(f"(model: {count * chance:.1f})", end=" ", flush=True)
        self.assertGreater(min(sum(terms), 1 - sum(terms[:-1])), 0.00005)

    def test_guards_start_by_themselves_and_cut_the_tail_a_hundredfold(self):
        self.lose(0.01)
        bare = Relay(64, 6000, guards="off")
        self.check_model(bare, chance_of_delay(predict(0.01, 64, 0)))
        guarded = Relay(64, 6000)
        self.assertEqual(bare.counters["network_guards"], 0)
        self.assertAlmostEqual(bare.tail, TIMEOUT, delta=0.15)
        self.assertLess(100 * guarded.tail, bare.tail)

    def test_the_model_predicts_what_guards_leave(self):
        self.lose(0.03)
        guarded = Relay(64, 6000, guards="on")
        self.check_model(guarded, chance_of_delay(predict(0.03, 64, guarded.guards)))

    def test_the_switch_cuts_the_timeouts_of_long_messages_tenfold(self):
        def check(relay, *copies):
            short = chance_of_delay(predict(0.01, 64, 2, *copies))  # the rendezvous has three
            self.check_model(relay, sum(predict(0.01, 256 << 10, 2, *copies).values()) + 3 * short)

        self.lose(0.01)
        guarded = Relay(256 << 10, 500, guards="on")
        check(guarded)
        self.attach()
        repeated = Relay(256 << 10, 1000, guards="on")
        check(repeated, "--nak-copies=2", "--resend-copies=1")  # the defaults
        self.assertLessEqual(10 * max(repeated.timeouts, 1) / 1000, guarded.timeouts / 500)
        self.assertGreater(self.detach(), 0)

    def test_a_stream_pays_nothing_on_a_clean_link_and_under_three_percent_on_a_lossy_one(self):
        size, count = 64 << 10, 600
        self.count_guards()
        self.attach()
        Relay(size, count, "stream")
        self.assertEqual((self.guards_on_the_wire(), self.detach()), (0, 0))

        self.lose(0.01)
        self.attach()
        Relay(size, count, "stream", guards="on")
        guards = self.guards_on_the_wire() * (GUARD_BYTES + ACK_BYTES) / (size * count)
        copies = self.detach() / (size * count)
        print(f"(guards add {guards:.2%} and copies {copies:.2%})", end=" ", flush=True)
        self.assertGreater(min(guards, copies), 0)
        self.assertLess(guards + copies, 0.03)

    def test_random_traffic_arrives_once_and_in_order_under_every_remedy(self):
        self.lose(0.01)
        self.attach()
        output = output_of(*job(BUILD / "tests/job_test", "--gtest_filter=Ordering.RandomTraffic*", guards="on"))
        self.assertEqual(re.findall(r"network_bytes_read (\d+)", output), ["0", "0"])
        self.assertEqual(len(re.findall(r"network_bytes_written [1-9]", output)), 2)
        self.assertGreater(self.detach(), 0)

    def test_the_report_shows_the_stalls(self):
        self.lose(0.02)
        with tempfile.NamedTemporaryFile() as trace:
            relay = Relay(64, 1000, guards="off", options=["--trace", trace.name])
            stalls = json.loads(output_of(BATON, "report", "--json", trace.name))["stalls"]
        paths = {(path["from"]["host"], path["to"]["host"]): path for path in stalls["paths"]}
        self.assertEqual(set(paths), {PORTS, PORTS[::-1]})
        self.assertGreaterEqual(sum(path["count"] for path in paths.values()), relay.timeouts)
        self.assertGreater(stalls["seconds"], 0.9 * TIMEOUT * relay.timeouts)

    def test_total_loss_ends_the_job_and_names_the_peer(self):
        command = job(BUILD / "tests/lab_ring", "1000000", guards="on", silence=20)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as running:
            self.assertIn("the ring works", running.stdout.readline())
            on_each_port(f"filter add dev {{port}} ingress {ROCE} action drop")
            output = running.stdout.read()
        self.assertEqual(running.returncode, 1, output)
        self.assertRegex(output, "baton: rank (0 on one has lost rank 1 on two|1 on two has lost rank 0 on one): ")
