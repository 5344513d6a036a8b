"""The example of a detector, and the program in the docs."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TESTED_BUILD"])
DETECTOR = BUILD / "examples/detector/detector"
DOCS = Path(__file__).parents[2] / "docs/channels.md"
NAME = f"example-{os.getpid()}"


class Examples(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_together(self, *commands):
        processes = [subprocess.Popen(each, cwd=self.folder, stdout=subprocess.PIPE, text=True) for each in commands]
        for process in processes:
            self.addCleanup(process.kill)
        outputs = [process.communicate(timeout=60)[0] for process in processes]
        self.assertEqual([process.returncode for process in processes], [0] * len(processes))
        return outputs

    def test_the_detectors_roles_start_in_any_order(self):
        (output,) = self.run_together([DETECTOR, NAME, "all", "checked.zst", "40"])
        self.assertIn("40 images, 27 hits, all right", output)
        roles = ["source 40", "write apart.zst", "compress", "veto", "mask", "gain", "dark"]
        self.run_together(*([DETECTOR, NAME, *role.split()] for role in roles))
        self.assertEqual((self.folder / "apart.zst").read_bytes(), (self.folder / "checked.zst").read_bytes())

    def test_the_program_in_the_docs_needs_no_launcher(self):
        source = re.findall(r"```cpp\n(.*?)```", DOCS.read_text(), re.S)[0]
        (self.folder / "camera.cpp").write_text(source.replace('"camera"', f'"{NAME}"').replace("8 << 20", "8"))
        self.run_together([BUILD / "bin/mpicxx", "-std=c++20", "-Wall", "-Wextra", "-Werror", "camera.cpp"])
        outputs = self.run_together(["./a.out", "scale"], ["./a.out", "show"], ["./a.out"])
        self.assertEqual(outputs[1], "".join(f"show: {4 * i}\n" for i in range(100)))
