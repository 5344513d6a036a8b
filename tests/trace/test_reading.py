"""Traces whose content is known exactly, and files that are not right."""

import json
import random
import re

import tracefile as form
from traced_jobs import HERE, TraceTest

SAMPLE = HERE / "version-1.trace"


def records_of(ranks):
    return [record for rank in ranks for record in rank.records()]


class Reading(TraceTest):
    def check_known_job(self):
        report = self.report()
        for kind, expected in [
            ("senders", (10, 20, 1, 30)),
            ("receivers", (11, 21, 1, 20)),
            ("arrivals", (30, 30, 0, 10)),
        ]:
            [wait] = report[f"late_{kind}"]
            cause = wait["cause"]
            self.assertEqual((wait["line"], cause["line"], cause["rank"], round(wait["seconds"] * 1000, 3)), expected)
        path = [
            (part["rank"], part["line"], round(part["seconds"] * 1000)) for part in report["critical_path"]["parts"]
        ]
        self.assertEqual(path, [(0, 30, 30), (1, 21, 30), (1, 30, 2)])
        self.assertEqual((report["overlap"]["share"], report["speculation"]["hits"]), (1, 1))
        self.assertEqual((report["calls"], report["warnings"]), (7, []))

    def test_the_format_is_as_documented(self):
        self.write(form.trace_of(records_of(form.known_job())))
        self.check_known_job()

    def test_clocks_are_aligned(self):
        for ahead in (-500 * form.MILLISECOND, 10**15):
            self.write(form.trace_of(records_of(form.known_job(ahead))))
            self.check_known_job()

    def test_stalls_are_summed_by_peer_and_point_to_a_node(self):
        self.write(form.trace_of(records_of(form.job_with_a_bad_cable())))
        stalls = self.report()["stalls"]
        paths = [
            (path["from"]["rank"], path["to"]["host"], path["count"], path["seconds"], path["longest_s"])
            for path in stalls["paths"]
        ]
        self.assertEqual(paths, [(1, "node0", 2, 1.4, 0.9), (1, "node2", 1, 0.6, 0.6), (2, "node1", 1, 0.07, 0.07)])
        self.assertEqual((stalls["suspect"], stalls["suspect_s"], stalls["seconds"]), ("node1", 2.07, 2.07))
        text = self.baton("report", "job.trace").output
        self.assertIn("1.40 s from rank 1 on node1 to rank 0 on node0 (2 stalls, up to 900 ms)", text)
        self.assertIn("100% is to or from node1", text)

    def test_stalls_between_just_two_nodes_blame_neither(self):
        first, second = form.known_job()
        self.write(form.trace_of(records_of([first, second])))
        self.assertEqual(self.report()["stalls"], {"seconds": 0, "paths": []})
        first.call("MPI_Wait", 40, 100, 700, form.fact(form.STALL, 1, length=500))
        self.write(form.trace_of(records_of([first, second])))
        self.assertEqual(list(self.report()["stalls"]), ["seconds", "paths"])

    def test_what_a_later_release_adds_is_skipped(self):
        first, second = form.known_job()
        second.operations = b"\x3f\x00\x01\x02" + second.operations
        records = [(kind, body + b"\x07", node) for kind, body, node in records_of([first, second])]
        self.write(form.trace_of([(50, b"new", 0), *records]))
        self.check_known_job()

    def test_the_first_release_s_trace_opens(self):
        report = self.report(SAMPLE)
        expected = json.loads(SAMPLE.with_suffix(".json").read_text())
        self.assertEqual({key: report[key] for key in expected}, expected)

    def test_a_cut_trace_opens_up_to_the_cut(self):
        whole = SAMPLE.read_bytes()
        last_exit = max(end for end in form.boundaries(whole) if whole[end + 3 : end + 4] == bytes([form.EXIT]))
        ends = [end for end in form.boundaries(whole) if end <= last_exit]
        counts = []
        for cut in sorted({end - short for end in ends[::6] + ends[-2:] for short in (0, 1)}):
            self.write(whole[:cut])
            report = self.report()
            self.assertTrue(report["warnings"], cut)
            counts.append(report["calls"])
        self.assertEqual(counts, sorted(counts))
        self.assertEqual(counts[-1], self.report(SAMPLE)["calls"])

    def test_gaps_are_counted(self):
        first, second = form.known_job()
        gap = (form.GAP, form.fields(0, 0, 4), 1)
        self.write(
            form.trace_of(first.records() + [gap if each[0] == form.EVENTS else each for each in second.records()])
        )
        report = self.report()
        self.assertEqual((report["calls"], report["dropped"], report["messages"]["unjoined"]), (3, 4, 2))
        self.assertIn("4 calls were dropped", self.baton("report", "job.trace").output)

    def test_names_stay_text(self):
        name = b"</script><img src=x onerror=alert(1)>\"'\\\x1b[2J\xff\xc3\xa9 TRACE_DATA"
        rank = form.Rank(0, 1, command=name).call(name, 1, 0, 1, file=name.replace(b"/", b""))
        self.write(form.trace_of(rank.records()))
        outcome = self.succeeded(self.baton("report", "job.trace", "--html", "page.html"))
        self.assertNotIn("\x1b", outcome.output)
        page = (self.folder / "page.html").read_text()
        self.assertEqual((page.count("</script"), page.count("<img")), (2, 0))
        report, _ = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
        self.assertEqual(report["command"], "</script><img src=x onerror=alert(1)>\"'\\?[2J?é TRACE_DATA")
        self.assertNotRegex(page, r"innerHTML|https?://")


class BadInput(TraceTest):
    def refused(self, content, message):
        self.write(content)
        self.failed(self.baton("report", "job.trace"), 1, message)

    def test_foreign_files(self):
        self.refused(b"", "cannot read 'job.trace': it is empty")
        self.refused(b"#!/bin/sh\n" * 9, "it is not a Baton trace")
        self.refused(form.HEADER[:-2] + b"\x09\x00", "its format has version 9")
        self.failed(self.baton("report", "."), 1, "not a regular file")
        self.failed(self.baton("export", "missing", "--perfetto", "out"), 1, "No such file")

    def test_any_changed_byte_is_noticed(self):
        whole = SAMPLE.read_bytes()
        for at in random.Random(1).sample(range(len(form.HEADER), len(whole)), 20):
            start = max(end for end in [len(form.HEADER), *form.boundaries(whole)] if end <= at)
            self.refused(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :], f"damaged at byte {start}:")

    def test_a_small_file_cannot_claim_much_memory(self):
        records = form.Rank(0, 1).call("MPI_Send", 1, 0, 1).records()
        body = form.fields(0, 0, 1, 1, b"\x28\xb5\x2f\xfd\xe0" + (1 << 40).to_bytes(8, "little"), form.stored(b""))
        self.refused(form.trace_of([*records, (form.EVENTS, body, 0)]), "at most 196608 bytes")
        empty = form.stored(b"")
        threads = [(form.EVENTS, form.fields(0, thread, 1, 0, empty, empty), 0) for thread in range(1, 20_000)]
        self.refused(form.trace_of(records + threads), "far more memory")

    def test_options(self):
        self.write(SAMPLE.read_bytes())
        self.failed(self.baton("report", "job.trace", "--html", "job.trace"), 1, "is a trace, and will not be replaced")
        self.failed(self.baton("report", "job.trace", "--from", "2", "--to", "1"), 1, "--from is 2 and --to is 1")
        self.failed(self.baton("export", "job.trace"), 1, "needs --otf2 DIR or --perfetto OUT")

    def test_damage_behind_the_checksums_gives_a_report_or_an_error(self):
        chance = random.Random(1)
        statuses = set()
        for _ in range(100):
            records = records_of(form.known_job())
            events = [index for index, record in enumerate(records) if record[0] == form.EVENTS]
            index = chance.choice([*events, chance.randrange(len(records))])
            kind, body, node = records[index]
            at = chance.randrange(len(body))
            records[index] = kind, body[:at] + chance.randbytes(1) + body[at + 1 :], node
            self.write(form.trace_of(records))
            outcome = self.baton("report", "job.trace")
            self.assertRegex(outcome.errors, r"^(baton: cannot read 'job.trace': .*\n)?$")
            statuses.add(outcome.status)
        self.assertEqual(statuses, {0, 1})
