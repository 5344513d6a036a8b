"""Writes traces as docs/trace-format.md describes them, with none of Baton's code."""

import struct
import zlib
from collections import defaultdict

HEADER = b"\x89Baton trace\r\n\x01\x00"
NODE, CLOCK, OFFSET, PROCESS, SITE, PLACE, GROUP, PEER, EVENTS, GAP, EXIT = range(1, 12)
HELLO, WELCOME, REFUSAL, PING, PONG = range(64, 69)
POST, SEND, RECEIVE, COMPLETE, PROBE, OFFER, COLLECTIVE, COLLECTIVE_DONE, ACCESS, FILE, MOVE, STORAGE = range(1, 13)
STALL = 13
HAS_REQUEST, DEVICE, RENDEZVOUS, OUTGOING, FAILED, NONBLOCKING, INCOMING, PERSISTENT = (1 << bit for bit in range(8))
MILLISECOND = 1_000_000


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def zigzag(value):
    return 2 * value if value >= 0 else -2 * value - 1


def fields(*values):
    texts = [value.encode() if isinstance(value, str) else value for value in values]
    return b"".join(varint(each) if isinstance(each, int) else varint(len(each)) + each for each in texts)


def frame(kind, body, node=0):
    head = struct.pack("<III", kind << 24 | len(body), node, zlib.crc32(body))
    return head + struct.pack("<I", zlib.crc32(head)) + body


def stored(column):
    """A zstd frame of one raw block."""
    return (
        b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(column)) + struct.pack("<I", len(column) << 3 | 1)[:3] + column
    )


def boundaries(trace):
    """Where each record of a file ends."""
    at = len(HEADER)
    while at < len(trace):
        at += 16 + (struct.unpack_from("<I", trace, at)[0] & 0xFFFFFF)
        yield at


def fact(kind, peer=0, flags=0, context=4, tag=0, size=8, sequence=0, request=0, length=None):
    """One with a length is timed, and ends with its call."""
    return kind, peer, [flags, context, tag, size, sequence, request], length


class Rank:
    """A process with one thread, on a node of its own whose clock is `ahead` of the others. A tick is 10 ns."""

    def __init__(self, rank, size, ahead=0, command="program"):
        self.rank, self.size, self.ahead, self.command = rank, size, ahead, command
        self.sites = []
        self.operations, self.times = b"", b""
        self.calls = self.last = 0
        self.predictions = defaultdict(lambda: [0] * 6)

    def advance(self, milliseconds):
        ticks = round((1000 + milliseconds) * MILLISECOND + self.ahead) // 10
        self.times += varint(ticks - self.last)
        self.last = ticks

    def call(self, function, line, begin, end, *facts, file="/src/main.c"):
        if (function, file, line) not in self.sites:
            self.sites.append((function, file, line))
        self.operations += b"\x01" + varint(self.sites.index((function, file, line)))
        self.advance(begin)
        for kind, peer, values, length in facts:
            last = self.predictions[kind % 16, peer % 32]
            last[4] += 1
            changes = [(bit, value - last[bit]) for bit, value in enumerate(values) if value != last[bit]]
            self.operations += bytes([(0x20 if length is None else 0x40) + kind]) + varint(zigzag(peer))
            self.operations += fields(sum(1 << bit for bit, _ in changes), *(zigzag(step) for _, step in changes))
            last[:] = values
            if length is not None:
                self.advance(end)
                self.times += varint(length * MILLISECOND // 10)
        self.operations += b"\x00"
        self.advance(end)
        self.calls += 1
        return self

    def records(self, squeeze=stored):
        """Each as its type, its fields and its node."""
        made = [(NODE, fields(f"node{self.rank}", 1_700_000_000, "0.1.0"))]
        made += [(CLOCK, fields((time + self.ahead) // 10, time + self.ahead)) for time in (10**9, 9 * 10**9)]
        made += [(OFFSET, fields(10**9 + self.ahead, zigzag(-self.ahead), 5000))] * (self.ahead != 0)
        made += [(PROCESS, fields(0, 77, self.rank, self.size, 1000 + self.rank, self.command))]
        made += [(GROUP, fields(0, 5, self.rank, self.size, 0, 0, 0))]
        for number, (function, file, line) in enumerate(self.sites):
            made += [(SITE, fields(0, number, function, file, line)), (PLACE, fields(file, line, "main", file, line))]
        made += [(EVENTS, fields(0, 0, 1, self.calls, squeeze(self.operations), squeeze(self.times)))]
        return [(kind, body, self.rank) for kind, body in [*made, (EXIT, fields(0, 1, self.last))]]


def trace_of(records):
    return HEADER + b"".join(frame(*record) for record in records)


def known_job(ahead=0):
    """Rank 0 waits 30 ms for a sender and 20 ms for a receiver, and rank 1 waits 10 ms at a barrier."""
    large = {"size": 1 << 20, "request": 3}
    barrier = fact(COLLECTIVE, context=5, size=0, sequence=1)
    first, second = Rank(0, 2), Rank(1, 2, ahead)
    first.call("MPI_Recv", 10, 0, 31, fact(RECEIVE, 1))
    announcement = fact(SEND, 1, HAS_REQUEST | RENDEZVOUS, **large)
    moved = fact(MOVE, 1, HAS_REQUEST | OUTGOING, length=4, **large)
    first.call("MPI_Send", 11, 40, 65, fact(POST, 1, **large), announcement, moved, fact(COMPLETE, request=3))
    first.call("MPI_Barrier", 30, 90, 91, barrier)
    second.call("MPI_Send", 20, 30, 30.5, fact(SEND, 0))
    second.call("MPI_Irecv", 21, 60, 60.5, fact(POST, 0, HAS_REQUEST, **large))
    second.call("MPI_Wait", 22, 70, 71, fact(OFFER, 0, HAS_REQUEST), fact(RECEIVE, 0, HAS_REQUEST, **large))
    second.call("MPI_Barrier", 30, 80, 92, barrier)
    return first, second


def job_with_a_bad_cable():
    """Rank 1 stalls twice with rank 0 and once with rank 2, and rank 2 once with rank 1."""
    ranks = [Rank(rank, 3) for rank in range(3)]
    ranks[0].call("MPI_Barrier", 1, 0, 4000)
    for turn, (rank, peer, length) in enumerate([(1, 0, 500), (1, 0, 900), (1, 2, 600), (2, 1, 70)]):
        ranks[rank].call("MPI_Wait", 2, 1000 * turn, 1000 * turn + 950, fact(STALL, peer, length=length))
    return ranks
