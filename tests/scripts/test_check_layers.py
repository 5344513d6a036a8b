import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]


def check(src: Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(TOP / "scripts/check_layers.py"), str(src)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def check_file(name: str, text: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as src:
        Path(src, name).parent.mkdir(parents=True)
        Path(src, name).write_text(text)
        return check(Path(src))


class Layers(unittest.TestCase):
    def test_the_sources_keep_to_their_layers(self) -> None:
        done = check(TOP / "src")
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_own_lower_and_system_headers_are_allowed(self) -> None:
        text = '#include "message/a.hpp"\n#include "os/b.hpp"\n#include <sys/file.h>\n// #include "api/c.hpp"\n'
        self.assertEqual(check_file("message/a.cpp", text).returncode, 0)

    def test_violations_are_named(self) -> None:
        for name, include, complaint in [
            ("os/a.hpp", '#include "message/b.hpp"', "a.hpp:2: includes message/b.hpp: os/ may not use message/"),
            ("transport/shm/a.cpp", "#  include <api/mpi/b.hpp>", "transport/ may not use api/"),
            ("memory/cuda/a.cu", '#include "datatype/b.hpp"', "memory/ may not use datatype/"),
            ("window/a.cpp", '#include "file/b.hpp"', "window/ may not use file/"),
            ("api/mpi/a.cpp", '#include "transport/b.hpp"', "api/ may not use transport/"),
            ("os/a.cpp", '#include "../message/b.hpp"', "without '..'"),
            ("helpers/a.cpp", "", "helpers is not a layer"),
        ]:
            with self.subTest(name):
                done = check_file(name, f"\n{include}\r\n")
                self.assertEqual(done.returncode, 1)
                self.assertIn(complaint, done.stderr)
