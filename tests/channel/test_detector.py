"""The example of a detector."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

DETECTOR = str(Path(os.environ["TESTED_BUILD"]) / "examples/detector/detector")


class Detector(unittest.TestCase):
    def test_roles_that_start_in_any_order_write_the_checked_file(self) -> None:
        name = f"detector-{os.getpid()}"
        with tempfile.TemporaryDirectory() as folder:
            checked, by_hand = Path(folder, "checked.zst"), Path(folder, "by-hand.zst")
            done = subprocess.run([DETECTOR, name, "all", checked, "40"], text=True, capture_output=True, timeout=60)
            self.assertEqual((done.returncode, done.stderr), (0, ""))
            self.assertIn("40 images, 27 hits, all right", done.stdout)

            roles = f"source 40,write {by_hand},compress,veto,mask,gain,dark"
            processes = [subprocess.Popen([DETECTOR, name, *role.split()]) for role in roles.split(",")]
            for process in processes:
                self.addCleanup(process.kill)
            self.assertEqual([process.wait(60) for process in processes], [0] * len(processes))
            self.assertEqual(by_hand.read_bytes(), checked.read_bytes())
