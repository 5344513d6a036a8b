"""mpicc and mpicxx."""

import shlex

from jobs import BUILD, JobTest

MPICC = BUILD / "bin/mpicc"
PROGRAM = """#include <mpi.h>
#include <stdio.h>
int main(void) {
  int size;
  MPI_Init(NULL, NULL);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("%d\\n", size);
  return MPI_Finalize();
}
"""


class Wrappers(JobTest):
    def shown(self, *options: str) -> list[str]:
        return shlex.split(self.succeeded(self.command(MPICC, *options)).output)

    def test_an_installed_tree_can_move(self) -> None:
        self.succeeded(self.command("cmake", "--install", BUILD, "--prefix", "first"))
        tools = (self.folder / "first").rename(self.folder / "second, moved") / "bin"
        self.succeeded(self.command(tools / "mpicc", "-Wall", "-c", self.script("a.c", PROGRAM)))
        self.succeeded(self.command(tools / "mpicxx", "a.o", "-o", "a"))
        self.assertEqual(self.succeeded(self.command("./a")).lines, ["1"])
        self.assertEqual(self.succeeded(self.command(tools / "mpiexec", "-n", 2, "a")).lines, ["2", "2"])
        self.assertIn(str(tools.parent), self.command(tools / "baton", "info").output)
        self.assertEqual(shlex.split(self.command(tools / "mpicc", "-showme:compile").output),
                         [f"-I{tools.parent}/include"])  # fmt: skip

    def test_queries(self) -> None:
        compiling, linking = self.shown("-showme:compile"), self.shown("--showme:link")
        self.assertEqual(compiling, [f"-I{BUILD.resolve()}/include"])
        self.assertEqual(linking[-1], "-lmpi_abi")
        self.assertEqual(self.shown("-show"), ["cc", *compiling, *linking])
        self.assertEqual(self.shown("-link_info"), ["cc", *compiling, *linking])
        self.assertEqual(self.shown("-compile_info"), ["cc", *compiling])
        self.assertEqual(self.shown("-show", "-c", "a $b.c"), ["cc", *compiling, "-c", "a \\$b.c"])
        self.assertEqual(self.shown("-show", "-v"), ["cc", *compiling, "-v"])
        self.failed(self.command(MPICC, "-showme:all"), 1, "unknown option '-showme:all'")

    def test_choosing_the_compiler(self) -> None:
        self.assertEqual(self.command(BUILD / "bin/mpicxx", "-showme:command").output, "c++\n")
        self.environment["MPICH_CC"] = "ccache clang"
        self.assertEqual(self.shown("-showme:command"), ["ccache", "clang"])
        self.failed(self.command(MPICC, "-cc=missing", "a.c"), 1, "cannot run the compiler 'missing'")

    def test_cmake_finds_baton(self) -> None:
        self.script("a.c", PROGRAM)
        self.script("CMakeLists.txt", "cmake_minimum_required(VERSION 3.22)\nproject(A C)\nfind_package(MPI REQUIRED)")
        found = self.succeeded(self.command("cmake", "-G", "Ninja", "-B", "build", f"-DMPI_HOME={BUILD}")).output
        self.assertRegex(found, r"Found MPI_C: .*libmpi_abi.so \(found version \"5")
