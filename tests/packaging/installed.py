"""installed.py DIST [CLASS...]: installs each package of DIST, and uses it outside the checkout, never as root.

It installs and removes the .deb, with sudo if need be. Git builds all of Baton again, from the last commit.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DIST = Path(sys.argv[1] if len(sys.argv) > 1 else "").resolve()
NOBODY = 65534
IS_ROOT = os.getuid() == 0

FILES = {
    "a.c": """#include <mpi.h>
#include <stdio.h>
int main(void) {
  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length, rank, sum = 1;
  MPI_Init(NULL, NULL);
  MPI_Get_library_version(version, &length);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%.5s %d\\n", version, sum);
  return MPI_Finalize();
}
""",
    "a.cpp": """#include <baton/baton.hpp>
#include <cstdio>
int main() {
  const baton::Session session;
  const baton::Communicator world = session.world();
  if (const int sum = world.combine(1); world.rank() == 0) std::printf("Baton %d\\n", sum);
}
""",
    "a.f90": """use mpi_f08
character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
integer :: length, rank, total
call MPI_Init()
call MPI_Get_library_version(version, length)
call MPI_Comm_rank(MPI_COMM_WORLD, rank)
call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
if (rank == 0) print '(a, i2)', version(1:5), total
call MPI_Finalize()
end
""",
    "a.py": """from mpi4py import MPI
total = MPI.COMM_WORLD.allreduce(1)
if MPI.COMM_WORLD.rank == 0:
    print(MPI.Get_library_version()[:5], total)
""",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.22)
project(A C CXX Fortran)
find_package(MPI REQUIRED)
add_executable(c a.c)
target_link_libraries(c MPI::MPI_C)
add_executable(fortran a.f90)
target_link_libraries(fortran MPI::MPI_Fortran)
""",
    "meson.build": """project('a', 'c')
executable('c', 'a.c', dependencies: dependency('mpi', method: 'config-tool'))
""",
    "configure.ac": """AC_INIT([a], [1])
AC_PROG_CC
AX_MPI([], [AC_MSG_ERROR([no MPI])])
AC_CONFIG_FILES([compile])
AC_OUTPUT
""",
    "compile.in": "@MPICC@ a.c @MPILIBS@ -o configured\n",
}


class Installation(unittest.TestCase):
    """One way to install Baton. Each step is a subtest, since installing takes long."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        for name, text in FILES.items():
            (self.home / name).write_text(text)
        self.environment = {"HOME": str(self.home), "TMPDIR": str(self.home), "PATH": "/usr/bin:/bin"}
        # A compiler cache that the user can read spares the build from Git most of its time.
        passed_on = ("CCACHE_", "CMAKE_", "CC", "CXX")
        self.environment |= {name: value for name, value in os.environ.items() if name.startswith(passed_on)}

    def as_user(self, script: str) -> str:
        if IS_ROOT:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.home], check=True)
        become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if IS_ROOT else []
        command = [*become, "sh", "-ec", script]
        done = subprocess.run(command, cwd=self.home, env=self.environment, text=True, capture_output=True)
        self.assertEqual(done.returncode, 0, f"{script}\n{done.stdout}{done.stderr}")
        return done.stdout

    def make_venv(self, *downloads: str) -> None:
        """Downloads as the caller, whose pip may be the only one that is set up to reach an index."""
        self.as_user("python3 -m venv venv")
        download: list[str | Path] = [
            self.home / "venv/bin/pip",
            "download",
            "-q",
            "--only-binary=:all:",
            "-d",
            self.home / "wheels",
        ]
        subprocess.run([*download, "mpi4py", *downloads], check=True)
        self.environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.home / "wheels")}

    def use(self, prefix: Path) -> None:
        self.environment["PATH"] = f"{prefix}/bin:{self.environment['PATH']}"
        self.environment["PKG_CONFIG_PATH"] = f"{prefix}/lib/pkgconfig"
        self.assertIn(str(prefix), self.as_user("baton info"))
        for build, programs in (
            ("mpicc a.c -o c", ["c"]),
            ("mpicxx -std=c++20 a.cpp -o cxx", ["cxx"]),
            ("mpifort a.f90 -o fortran", ["fortran"]),
            ("cc a.c $(pkg-config --cflags --libs mpi-c) -o flags", ["flags"]),
            ("cmake -G Ninja -B cmake && ninja -C cmake", ["cmake/c", "cmake/fortran"]),
            ("meson setup meson && ninja -C meson", ["meson/c"]),
            ("aclocal && autoconf && ./configure && sh compile", ["configured"]),
        ):
            with self.subTest(build):
                self.as_user(build)
                for program in programs:
                    self.assertEqual(self.as_user(f"mpiexec -n 3 ./{program} && ./{program}"), "Baton 3\nBaton 1\n")

    def use_python(self) -> None:
        self.as_user("venv/bin/pip install mpi4py")
        self.use(self.home / "venv")
        self.assertEqual(self.as_user("mpiexec -n 2 python a.py && python a.py"), "Baton 2\nBaton 1\n")
        self.assertEqual(self.as_user("MPI4PY_MPIABI=openmpi mpiexec -n 2 python a.py"), "Baton 2\n")
        self.assertEqual(self.as_user("python -c 'import baton; print(baton.prefix())'"), f"{self.home}/venv\n")
        self.as_user("python -c 'from baton._groups import Group, make_id; Group.form(make_id(True), 0, 1, 0).check()'")
        self.as_user("test -f venv/lib/nccl/libnccl.so.2 && test -f venv/lib/nccl/libnccl.so")


class Deb(Installation):
    def test_it(self) -> None:
        self.assertFalse(Path("/usr/lib/baton").exists(), "Baton is installed already, and this would remove it")
        apt = [*([] if IS_ROOT else ["sudo"]), "apt-get", "-qq", "--yes"]
        subprocess.run([*apt, "install", "--no-install-recommends", *DIST.glob("*.deb")], check=True)
        try:
            self.as_user("cc a.c $(pkg-config --cflags --libs baton) -o plain")
            self.assertEqual(self.as_user("baton run -n 2 ./plain"), "Baton 2\n")
            self.assertIn("/usr/lib/baton/bin/mpicc", self.as_user("update-alternatives --list mpi"))
            self.use(Path("/usr/lib/baton"))
        finally:
            subprocess.run([*apt, "purge", "baton-mpi"], check=True)
        self.assertFalse(Path("/usr/lib/baton").exists())


class Wheel(Installation):
    def test_it(self) -> None:
        self.make_venv()
        shutil.copy(next(DIST.glob("*.whl")), self.home)
        self.as_user("venv/bin/pip install *.whl")
        self.use_python()


class Git(Installation):
    def test_it(self) -> None:
        self.make_venv("scikit-build-core")
        subprocess.run(["git", "clone", "-q", f"file://{CHECKOUT}", self.home / "baton.git"], check=True)
        self.as_user(f"venv/bin/pip install git+file://{self.home}/baton.git && rm -rf baton.git")
        self.use_python()


if __name__ == "__main__":
    if not any(DIST.glob("*.whl")):
        sys.exit(__doc__)
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]], verbosity=2)
