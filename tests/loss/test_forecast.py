"""`baton loss`, as people type it."""

import json
import os
import subprocess
import unittest

BATON = os.environ["TESTED_BUILD"] + "/bin/baton"


def loss(*words):
    return subprocess.run([BATON, "loss", *words], capture_output=True, text=True, check=False)


def answer(line):
    return json.loads(loss(*line.split(), "--json").stdout)


class Forecast(unittest.TestCase):
    def test_rare_losses_follow_the_short_formulas(self):
        p, q, n = 1e-5, 1e-6, 64
        found = answer(f"--rate {p} --control-rate {q} --size 256K --guards 1 --nak-copies 1 --resend-copies 2")
        for column, expected in [
            ("no_remedy", [p, q, (n - 1) * p * q, (n - 1) * p * p]),
            ("as_given", [p * q, 2 * q * q, (n * p + q) * q**2, n * p**4 + q**4]),
        ]:
            for chance, formula in zip(found[column]["patterns"].values(), expected, strict=True):
                self.assertAlmostEqual(chance / formula, 1, places=3)

    def test_the_tail_and_the_advice(self):
        found = answer("--rate 1% --size 64 --quantile 99.5% --timeout 2")
        self.assertEqual(found["needed"], {"guards": 1, "nak_copies": 0, "resend_copies": 0})
        self.assertAlmostEqual(found["no_remedy"]["tail_s"], 2, places=3)
        self.assertAlmostEqual(found["guards_alone"]["tail_s"], 2e-5, places=7)
        text = loss("--rate=1%", "--size=256K").stdout
        self.assertRegex(text, r"99.9% take up to +1.00 s +1.00 s +\d+.\d us")
        self.assertIn("baton loss attach --nak-copies 1 --resend-copies 1", text)
        self.assertIn("no remedy is needed", loss("--rate=0").stdout)
        self.assertIsNone(answer("--rate 0.5 --size 2G --mtu 256 --quantile 0.999999999999999")["needed"])

    def test_spellings_agree(self):
        plain = answer("--rate 0.01 --size 262144 --quantile 0.995")
        self.assertEqual(answer("--rate 1E-2 --size 256kib --quantile 99.5%"), plain)
        self.assertEqual(json.loads(loss("--rate", " 1 %\r", "--size=256K", "--quantile=.995", "--json").stdout), plain)

    def test_nonsense_is_refused_with_the_reason(self):
        for line, reason in [
            ("", "--rate is required"),
            ("--rate=-0.1", "--rate is -0.1, but a packet's chance of loss lies between 0 and 1"),
            ("--rate=2", "between 0 and 1"),
            ("--rate=100%", "is down"),
            ("--rate=nan", "neither a fraction"),
            ("--rate=1,5%", "neither a fraction"),
            ("--rate=0 --control-rate=7", "--control-rate is 7"),
            ("--rate=0 --quantile=99.5", "--quantile is 99.5, but must lie above 0 and below 1, as in 0.995 or 99.5%"),
            ("--rate=0 --quantile=1", "no remedy spares every message"),
            ("--rate=0 --quantile=0", "above 0"),
            ("--rate=0 --size=3G", "to 2 GiB"),
            ("--rate=0 --size=-1", "--size"),
            ("--rate=0 --mtu=1500", "only 256"),
            ("--rate=0 --timeout=0", "--timeout is 0"),
            ("--rate=0 --guards=9", "--guards"),
            ("--rate=0 --size=1M --soft-roce", "only up to 64 packets"),
            ("attach", "PORT is required"),
            ("attach no-such-port", "there is no network interface 'no-such-port'"),
        ]:
            result = loss(*line.split())
            self.assertNotEqual(result.returncode, 0, line)
            self.assertIn(reason, result.stderr)
            self.assertEqual(result.stdout, "")
