"""Device memory and peer DMA in two emulated machines. Each boots once, and the tests read what its steps printed."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["TESTED_BUILD"])
BATON = BUILD / "bin/baton"
LAB = BUILD / "tests/lab_devices"
DRIVE_SIZE = 32 << 20
PAYLOAD = 6 << 20
PROOF = 16 << 10
PROVED = "direct: a test pattern came through unchanged"

# Drives are named by their serial numbers, since the kernel numbers them as they come up.
PRELUDE = """
cd /dev/shm
for name in $DRIVES; do
  until found=$(grep -ls "^$name " /sys/block/nvme*/device/serial); do sleep 0.1; done
  block=${found%/device/serial}
  ln -s /dev/${block##*/} $name.raw
  declare $name=$(<$block/device/address)
  mkdir $name
done
mark() { dd if=first.raw of=/dev/null bs=512 skip=$1 count=1 iflag=direct status=none; }
"""
IOMMU = "-device intel-iommu,intremap=on,caching-mode=on"


def suite(ranks, tests, **environment):
    settings = " ".join(f"{name}={value}" for name, value in environment.items())
    return f"{settings} {BATON} run -n {ranks} {BUILD}/tests/device_test --gtest_filter='{tests}'"


class Guest(unittest.TestCase):
    @classmethod
    def boot(cls, machine, drives, steps, *options):
        """`drives` has the options of each NVMe drive. Each starts with an empty ext4."""
        with tempfile.TemporaryDirectory() as folder:
            for name, more in drives.items():
                image = Path(folder, name)
                make = ["/sbin/mke2fs", "-qt", "ext4", "-b", "4096", "-E", "lazy_itable_init=0", image]
                subprocess.run([*make, f"{DRIVE_SIZE >> 10}k"], check=True, stdout=subprocess.DEVNULL)
                machine += f" -drive file={image},format=raw,if=none,id={name},cache=unsafe"
                machine += f" -device nvme,serial={name},drive={name},{more}"
            machine += f" -trace pci_nvme_map_addr -trace pci_nvme_read -trace pci_nvme_write -D {folder}/trace"
            script = f"DRIVES='{' '.join(drives)}'" + PRELUDE
            for name, step in steps.items():
                script += f"echo '@@ {name}'; (set -e; {step}) 2>&1; echo '@@' $?\n"
            modules = [f"--module={name}" for name in ("nvme", "ext4", "vfio-pci", "vfio_iommu_type1")]
            guest = ["timeout", "1500", HERE / "guest.py", *modules, f"--qemu={machine}", *options, script]
            cls.console = subprocess.run(guest, stdout=subprocess.PIPE, encoding="utf-8", check=False).stdout
            cls.trace = Path(folder, "trace").read_text()

    def step(self, name, *expected, status=0):
        found = re.search(rf"^@@ {name}\n(.*?)^@@ (\d+)$", self.console, re.MULTILINE | re.DOTALL)
        self.assertTrue(found, f"the guest did not get to the end of '{name}':\n{self.console[-3000:]}")
        self.assertEqual(int(found[2]), status, found[1])
        for words in expected:
            self.assertRegex(found[1], words)
        return found[1]


class PeerDmaWorks(Guest):
    """The processor forwards peer DMA, and the IOMMU translates only for VFIO."""

    @classmethod
    def setUpClass(cls):
        machine = IOMMU + " -device edu,addr=10"
        machine += " -object memory-backend-ram,id=bar,size=8M -device ivshmem-plain,memdev=bar,addr=11"
        drives = {"first": "addr=3,cmb_size_mb=16", "second": "addr=4", "third": "addr=5"}
        hosts = f"{HERE}/hosts --rdma bash -c"
        on_gpu = {"TESTED_MEMORY": "cuda", "LD_LIBRARY_PATH": BUILD / "tests/double", "TEST_TMPDIR": "second/"}
        bench = f"{BATON} bench dma --only storage --sizes 64k --depths 2 --seconds 0 --span 1m --writers 0"
        steps = {
            "setup": f"""mount first.raw first; mount second.raw second
                head -c {PAYLOAD} /dev/urandom >first/data; head -c 300k first/data >first/block; sync
                sed -n 3p /sys/bus/pci/devices/$first/resource""",
            "copy": f"mark 65001; {LAB} copy first/data second/data p2pmem; mark 65002; cmp first/data second/data",
            "ragged": f"""head -c 1100000 first/data >first/odd
                {LAB} copy first/odd second/odd p2pmem; cmp first/odd second/odd""",
            "prove": f"""sync; mark 65003; {LAB} prove third.raw p2pmem; mark 65004
                {LAB} prove second/data p2pmem; ls -1A second""",
            "raw": f"{LAB} copy first/block third.raw p2pmem; cmp -n 300k first/block third.raw",
            "partition": f"addpart third.raw 1 64 4096; {LAB} prove $(readlink third.raw)p1 p2pmem",
            "read-only": f"mount -o remount,ro first; {LAB} copy first/block copy p2pmem; cmp first/block copy",
            "unbound": f"{LAB} allocate vfio:00:11.0/2 1",
            "bind": """for slot in 10 11; do echo vfio-pci >/sys/bus/pci/devices/0000:00:$slot.0/driver_override
                echo 0000:00:$slot.0 >/sys/bus/pci/drivers_probe; done""",
            "edu": f"{LAB} edu 00:10.0 vfio:00:11.0/2",
            "mistakes": f"""{LAB} allocate p2pmem 20000000 || {LAB} allocate p2pmem:$second 1 ||
                {LAB} allocate vfio:00:11.0/1 1 || {LAB} allocate vfio:00:11.0/2 9000000 ||
                setpriv --reuid 1000 --regid 1000 --clear-groups \\
                  --inh-caps +dac_read_search --ambient-caps +dac_read_search {LAB} allocate p2pmem 1""",
            "huge": f"""echo never >/sys/kernel/mm/transparent_hugepage/enabled; ! {LAB} allocate huge 1
                echo 1 >/proc/sys/vm/nr_hugepages; {LAB} allocate huge 1""",
            "import": f"{LAB} import dma-buf",
            "p2pmem": suite(2, "*", TESTED_MEMORY="p2pmem", TEST_TMPDIR="second/", EXPECTED_ROUTE="direct"),
            "mapped": suite(
                2, "*", TESTED_MEMORY="vfio:00:11.0/2,dma-buf", TEST_TMPDIR="second/", EXPECTED_ROUTE="staged"
            ),
            "cufile": suite(1, "Files.*:*Random*", **on_gpu, EXPECTED_ROUTE="direct"),
            "lossy": suite(1, "*AnyOffset*", **on_gpu, DOUBLE_CUFILE="lossy", EXPECTED_ROUTE="staged"),
            "compatible": suite(1, "*AnyOffset*", **on_gpu, DOUBLE_CUFILE="compatible", EXPECTED_ROUTE="staged"),
            "network": f"""{hosts} 'for memory in p2pmem dma-buf; do
                {BATON} run --hosts $LAB_HOSTS -n 2 {LAB} relay first/block $memory || exit; done
                {BUILD}/tests/route_test'""",
            "topo": f"{BATON} topo",
            "bench": f"{bench} --device third.raw; cmp -n 300k first/block third.raw",
            "overwrite": f"""! {bench} --device second.raw --overwrite second.raw
                ! {bench} --device third.raw --overwrite yes; {bench} --device third.raw --overwrite third.raw""",
        }
        cls.boot(machine, drives, steps, "--cpu=EPYC,check=off", "--append=intel_iommu=on iommu=pt")

    def traced_between(self, first_mark, second_mark):
        between = rf"lba {first_mark:#x}\n.*?\n(.*)pci_nvme_read[^\n]*lba {second_mark:#x}\n"
        return re.search(between, self.trace, re.DOTALL)[1]

    def test_a_file_goes_from_drive_to_drive_and_none_of_it_through_main_memory(self):
        self.step("copy", "reading is " + PROVED, "writing is " + PROVED, f"{2 * PAYLOAD} bytes direct, 0 staged")
        start, end = (int(word, 16) for word in self.step("setup").split()[:2])
        mapped = re.findall(r"map_addr addr (\w+) len (\d+)", self.traced_between(65001, 65002))
        in_buffer = sum(int(size) for address, size in mapped if start <= int(address, 16) <= end)
        elsewhere = sum(int(size) for _, size in mapped) - in_buffer
        print(f"\nthe drives moved {in_buffer} bytes in the controller's memory, and {elsewhere} in main memory")
        self.assertEqual(in_buffer, 2 * PAYLOAD + 2 * PROOF)
        self.assertLess(elsewhere, 256 << 10)  # test patterns, and the file systems' own blocks

    def test_only_the_tail_of_a_file_is_staged(self):
        self.step("ragged", f"{2 * (1100000 // 4096 * 4096)} bytes direct, {2 * (1100000 % 4096)} staged")

    def test_a_proof_writes_nothing_to_a_raw_drive_and_leaves_no_file(self):
        output = self.step("prove", r"data\nlost\+found\nodd\n$")
        self.assertEqual(output.count(PROVED), 4)
        self.assertNotIn("pci_nvme_write", self.traced_between(65003, 65004))
        self.step("raw", "writing is " + PROVED, " 0 staged")
        self.step("partition", "reading is " + PROVED, "writing is " + PROVED)

    def test_a_file_in_a_read_only_folder_is_its_own_pattern(self):
        self.step("read-only", "reading is " + PROVED, "writing is staged: .*page cache")

    def test_a_device_writes_into_a_bar(self):
        self.step("edu", "has written into the region, which has a dma-buf", "an IOMMU maps whole pages", status=1)

    def test_mistakes_say_what_to_change(self):
        self.step("huge", "raise vm.nr_hugepages")
        self.step("unbound", "has no driver, but must be bound to vfio-pci", status=1)
        expected = ["of its 16777216, all processes together leave", "it offers no p2pmem", "BAR 2 has 8388608 bytes"]
        expected += ["the longest free stretch is 8388608", "give this user read and write access"]
        self.step("mistakes", *expected, status=1)

    def test_each_memory_works_in_messages_windows_files_and_queues(self):
        self.step("import", "the dma-buf is shared")
        self.step("p2pmem")
        self.step("mapped", "route from vfio:0000:00:11.0/2 to nvme.* is staged: Linux lets a drive reach p2pmem")

    def test_the_double_of_cufile_is_used_only_if_it_is_direct_and_right(self):
        self.step("cufile")
        self.step("lossy", "arrived changed")
        self.step("compatible", "would itself copy through main memory")

    def test_a_block_in_device_memory_reaches_a_remote_rank(self):
        output = self.step(
            "network",
            "reading is " + PROVED,
            "from p2pmem:0000:00:03.0 to roce_one is staged: .*only as a dma-buf",
            "from dma-buf:system to roce_one is staged: verbs;ofi_rxm takes no dma-buf",
            "proved on verbs;ofi_rxm",
        )
        self.assertEqual(output.count("the block has arrived"), 2)

    def test_topo_finds_the_memory_and_the_pairs(self):
        self.step("topo", "03.0 NVMe .*16.0 MiB of p2pmem", "03.0  0000:00:04.0  yes: through the processor")

    def test_the_benchmark_writes_a_drive_only_when_that_is_confirmed(self):
        self.assertNotRegex(self.step("bench", r"nvme\S+ +p2pmem\S+ +direct"), r"\nmain +nvme")
        self.step(
            "overwrite", "is mounted or otherwise in use", "must repeat the device", r"p2pmem\S+ +nvme\S+ +direct"
        )


class PeerDmaFails(Guest):
    """The processor is not known to forward peer DMA, and the IOMMU translates even below the switch."""

    @classmethod
    def setUpClass(cls):
        machine = IOMMU + " -device pcie-root-port,id=root,chassis=1,addr=3 -device x3130-upstream,id=switch,bus=root"
        for port in (1, 2):
            machine += f" -device xio3130-downstream,id=port{port},bus=switch,chassis=2,slot={port}"
        drives = {"first": "bus=port1,cmb_size_mb=16", "near": "bus=port2", "far": "addr=4"}
        steps = {"setup": "for name in $DRIVES; do mount $name.raw $name; done; head -c 3M /dev/urandom >first/data"}
        for name in ("near", "far"):
            steps[name] = f"""{LAB} copy first/data {name}/data p2pmem; {LAB} copy {name}/data first/back p2pmem
                cmp first/data {name}/data; cmp first/data first/back; rm first/back
                umount {name}; {LAB} prove {name}.raw p2pmem"""
        steps["topo"] = f"{BATON} topo"
        cls.boot(machine, drives, steps, "--append=intel_iommu=on")

    def test_a_refused_route_is_staged(self):
        self.assertEqual(self.step("far").count("is staged: the kernel refuses DMA"), 4)
        self.step("topo", "03:00.0  0000:00:04.0  no: ")

    def test_a_route_that_loses_data_is_staged(self):
        output = self.step("near")
        self.assertEqual(len(re.findall(r"is staged: a test pattern .* arrived changed.* iommu=pt", output)), 4)
        self.step("topo", "03:00.0  0000:04:00.0  unsafe: ")
