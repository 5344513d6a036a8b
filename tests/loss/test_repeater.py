"""The switch program, on a wire in a network namespace of the test's own. It takes real root."""

import ctypes
import os
import socket
import struct
import subprocess
import unittest
from collections import Counter

BATON = os.environ["TESTED_BUILD"] + "/bin/baton"
CLONE_NEWNET, ALL_PROTOCOLS = 0x40000000, 3
SEND, WRITE, READ, READ_RESPONSE, ACKNOWLEDGE, DATAGRAM = 0x04, 0x07, 0x0C, 0x10, 0x11, 0x64
SEQUENCE_ERROR, NOT_READY = 0x60, 0x2C
SOURCE = b"\x02test\x01"


def loss(*words):
    return subprocess.run([BATON, "loss", *words], capture_output=True, text=True, check=False)


def packet(opcode, number, syndrome=0, pair=17, port=4791, version=4, tags=0):
    body = struct.pack("!BBHIIB7x", opcode, 0, 0xFFFF, pair, 1 << 31 | number, syndrome)
    body = struct.pack("!HHHH", 50000, port, 8 + len(body), 0) + body
    if version == 4:
        header = struct.pack("!HBxHHHBBHII", 0x0800, 0x45, 20 + len(body), 0, 0x4000, 1, 17, 0, 0xC6336401, 0xC6336402)
    else:
        header = struct.pack("!HIHBBQQQQ", 0x86DD, 6 << 28, len(body), 17, 1, 0x20010DB8 << 32, 1, 0x20010DB8 << 32, 2)
    return b"\x02test\x02" + SOURCE + b"\x81\x00\x00\x05" * tags + header + body


def setUpModule():
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        raise unittest.SkipTest("only root can make a network namespace")
    script = "link add name near up type veth peer name far\nlink set dev far up\n"
    if subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=False).returncode != 0:
        raise unittest.SkipTest("this kernel has no veth")
    if subprocess.run(["tc", "qdisc", "add", "dev", "far", "clsact"], check=False).returncode != 0:
        raise unittest.SkipTest("this kernel has no clsact")
    if "it takes root" in (refusal := loss("attach", "far").stderr):
        raise unittest.SkipTest(refusal)


class Repeater(unittest.TestCase):
    def setUp(self):
        self.assertEqual(loss("attach", "near", "--nak-copies=1", "--resend-copies=3").stderr, "")
        self.near, self.far = (socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(2))
        for end, name in ((self.near, "near"), (self.far, "far")):
            end.bind((name, ALL_PROTOCOLS))
            end.settimeout(30)
            self.addCleanup(end.close)

    def copies(self, frame):
        """How many came beside the frame itself, all of them unchanged."""
        end = packet(0, 0, port=9)
        self.near.send(frame)
        self.near.send(end)
        arrived = Counter(each for each in iter(lambda: self.far.recv(999), end) if each[6:12] == SOURCE)
        [(same, count)] = arrived.items()
        self.assertTrue(frame.endswith(same[12:]))  # the receiving kernel takes off a VLAN tag
        return count - 1

    def test_a_nak_for_a_gap_is_repeated_once(self):
        answers = [(5, 0), (6, SEQUENCE_ERROR), (6, SEQUENCE_ERROR), (7, NOT_READY), (9, SEQUENCE_ERROR)]
        self.assertEqual([self.copies(packet(ACKNOWLEDGE, *each)) for each in answers], [0, 1, 0, 0, 1])
        self.assertEqual(loss("detach", "near").stdout, "near: repeated 2 NAKs and 0 resent packets, in 124 bytes\n")

    def test_only_the_first_packet_after_going_back_is_repeated(self):
        numbers = [0xFFFFFE, 0xFFFFFF, 0, 1, 0xFFFFFF, 0xFFFFFF, 0, 1, 2, 1]
        for shape in ({}, {"version": 6}, {"tags": 1, "pair": 18}, {"tags": 2, "pair": 19}):
            found = [self.copies(packet(WRITE, number, **shape)) for number in numbers]
            self.assertEqual(found, [0, 0, 0, 0, 3, 0, 0, 0, 0, 3], shape)

    def test_other_traffic_passes_as_it_is(self):
        self.assertEqual(self.copies(packet(SEND, 100)), 0)
        others = [packet(READ_RESPONSE, 1), packet(DATAGRAM, 1), packet(SEND, 1, pair=99), packet(SEND, 1, port=4790)]
        others += [packet(SEND, 1)[:length] for length in (14, 30, 50)] + [packet(READ, 50)]
        self.assertEqual([self.copies(each) for each in others], [0] * len(others))
        self.assertEqual(self.copies(packet(SEND, 49)), 3)

    def test_detaching_ends_it(self):
        self.assertEqual(loss("detach", "near").returncode, 0)
        self.assertEqual(self.copies(packet(ACKNOWLEDGE, 1, SEQUENCE_ERROR)), 0)
        self.assertIn("is not attached to near", loss("detach", "near").stderr)
        self.assertIn("lo is not an Ethernet interface", loss("attach", "near", "lo").stderr)
        self.assertIn("is not attached to near", loss("detach", "near").stderr)
