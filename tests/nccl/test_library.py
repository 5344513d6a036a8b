"""What libnccl.so.2 exports, and how it takes the place of NVIDIA's."""

import re
import sys
from pathlib import Path

from jobs import BATON, BUILD, JobTest, behind_script

LIBRARY = BUILD / "lib/nccl/libnccl.so.2"
HEADER = BUILD / "include/nccl/nccl.h"
MANUAL = Path(__file__).parents[2] / "docs/nccl.md"

# What PyTorch 2.16's libtorch_cuda.so imports, without the prefix.
PYTORCH_NEEDS = """
    AllGather AllGatherConfig AllReduce AllReduceConfig AlltoAll AlltoAllConfig Bcast Broadcast BroadcastConfig
    CommAbort CommCount CommDeregister CommDestroy CommFinalize CommGetAsyncError CommGetUniqueId CommGrow CommInitAll
    CommInitRank CommInitRankConfig CommInitRankScalable CommMemStats CommRegister CommResume CommRevoke CommShrink
    CommSplit CommSuspend CommUserRank CommWindowDeregister CommWindowRegister DevCommCreate DevCommDestroy Gather
    GatherConfig GetErrorString GetLastError GetLsaMultimemDevicePointer GetMultimemDeviceLeInfo GetPeerDeviceLeInfo
    GetPeerDevicePointer GetUniqueId GetVersion GroupEnd GroupSimulateEnd GroupStart MemAlloc MemFree PutSignal Recv
    RedOpCreatePreMulSum RedOpDestroy Reduce ReduceConfig ReduceScatter ReduceScatterConfig Send SetEncryption Signal
    WaitSignal WinGetUserPtr
"""

VENDOR = "int ncclGetVersion(int* version) { *version = 1; return 0; } void pncclCommInitRank(void) {}"
PROGRAM = """
#include <nccl.h>
#include <stdio.h>
int main(void) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  int version = config.blocking;
  ncclGetVersion(&version);
  puts(version == NCCL_VERSION_CODE ? "Baton" : "vendor");
}
"""


class Library(JobTest):
    def exports(self):
        listing = self.succeeded(self.command("nm", "-D", "--defined-only", LIBRARY))
        return {line.split()[-1] for line in listing.lines}

    def built_for(self, name):
        """A program that finds another vendor's library through DT_RPATH."""
        vendor = self.script("vendor.c", VENDOR)
        self.succeeded(self.command("cc", "-shared", "-fPIC", vendor, f"-Wl,-soname,{name}", "-o", name))
        source = self.script("program.c", PROGRAM)
        flags = ["-std=c99", "-Wall", "-Werror", f"-I{HEADER.parent}", f"-Wl,--disable-new-dtags,-rpath,{self.folder}"]
        self.succeeded(self.command("cc", *flags, source, f"./{name}", "-o", "program"))
        return self.folder / "program"

    def python(self, code):
        return self.job(1, "--nccl", sys.executable, "-ISc", f"from ctypes import *\n{code}")

    def test_exports_are_those_of_the_header_and_what_pytorch_needs(self):
        declared = set(re.findall(r"\b(nccl\w+)\(", HEADER.read_text()))
        self.assertLessEqual(declared | {f"nccl{name}" for name in PYTORCH_NEEDS.split()}, self.exports())
        self.assertEqual([name for name in self.exports() if not name.startswith("nccl")], [])

    def test_every_other_export_refuses_and_is_in_the_manual(self):
        declared = set(re.findall(r"\b(nccl\w+)\(", HEADER.read_text()))
        others = sorted(name for name in self.exports() - declared if name.removesuffix("Config") not in declared)
        outcome = self.python(f"print({{getattr(CDLL('libnccl.so.2'), name)() for name in {others}}})")
        self.assertEqual(outcome.lines, ["{5}"])
        for name in others:
            self.assertIn(f"{name}: Baton does not have this call", outcome.errors)
            self.assertIn(f"`{name}`", MANUAL.read_text())

    def test_it_replaces_the_vendors_only_when_asked(self):
        program = self.built_for("libnccl.so.2")
        self.assertEqual(self.succeeded(self.job(1, program)).lines, ["vendor"])
        self.assertEqual(self.succeeded(self.job(2, "--nccl", program)).lines, ["Baton"] * 2)
        self.assertEqual(self.succeeded(self.job(1, "--nccl", *behind_script(), program)).lines, ["Baton"])
        self.assertEqual(self.succeeded(self.command(BATON, "exec", "--nccl", program)).lines, ["Baton"])

        by_path = f"v = c_int(); CDLL('{self.folder}/libnccl.so.2').ncclGetVersion(byref(v)); print(v.value)"
        self.assertEqual(self.succeeded(self.python(by_path)).lines, ["22600"])

    def test_a_copy_under_another_name_stops_the_job(self):
        self.failed(self.job(1, "--nccl", self.built_for("libbundle.so")), 127, "libbundle.so holds a copy of NCCL")

    def test_a_driver_that_cannot_be_loaded_is_named(self):
        self.script("libcuda.so.1", "")
        self.environment["LD_LIBRARY_PATH"] = str(self.folder)
        outcome = self.python("print(CDLL('libnccl.so.2').ncclCommInitAll(byref(c_void_p()), 1, None))")
        self.assertEqual(outcome.lines, ["1"])
        self.assertIn("ncclCommInitAll: cannot load the CUDA driver", outcome.errors)
