"""`baton topo` on described machines, and `baton bench dma` on files."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TESTED_BUILD"])
SETS = 'cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"'


def baton(*words, **environment):
    return subprocess.run(
        [BUILD / "bin/baton", *words],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    )


def pci(address, kind, ids):
    return f'pci_busid="0000:{address}" pci_type="{kind} [{ids}] [0000:0000] 00"'


def bridge(address, buses, below, ids="1000:c010"):
    kind = f'type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[{buses}]"'
    return f"<object {kind} {pci(address, '0604', ids)}>{below}</object>"


def device(address, kind):
    return f'<object type="PCIDev" {pci(address, kind, "1234:5678")}/>'


def machine(vendor, family, root_port):
    """A drive and a GPU below a switch, and a NIC and a USB controller beside it."""
    ports = bridge("02:00.0", "03-03", device("03:00.0", "0108"))
    ports += bridge("02:01.0", "04-04", device("04:00.0", "0302"))
    tree = bridge("00:00.0", "01-04", bridge("01:00.0", "02-04", ports), root_port)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" os_index="0" {SETS} allowed_cpuset="0x1" allowed_nodeset="0x1">
<object type="Package" os_index="0" {SETS}>
<info name="CPUVendor" value="{vendor}"/><info name="CPUFamilyNumber" value="{family}"/>
<object type="NUMANode" os_index="0" {SETS}/><object type="PU" os_index="0" {SETS}/>
<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-04]">
{tree}{device("00:02.0", "0200")}{device("00:03.0", "0c03")}
</object></object></object></topology>"""


class Topo(unittest.TestCase):
    def draw(self, described, *options):
        with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
            file.write(described)
            file.flush()
            result = baton("topo", *options, HWLOC_XMLFILE=file.name)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def test_the_tree_has_the_devices_that_move_data(self):
        described = machine("AuthenticAMD", 25, "1022:1483")
        self.assertIn("      │     │  └─ 0000:03:00.0 NVMe [1234:5678]\n", self.draw(described))
        self.assertNotIn("00:03.0", self.draw(described))
        self.assertIn("└─ 0000:00:03.0 device", self.draw(described, "--all"))

    def test_pairs_without_a_switch_depend_on_the_processor(self):
        for vendor, family, root_port, verdict in [
            ("AuthenticAMD", 25, "1022:1483", "yes"),
            ("AuthenticAMD", 21, "1022:1483", "no"),
            ("GenuineIntel", 6, "8086:2030", "yes"),
            ("GenuineIntel", 6, "8086:1901", "no"),
        ]:
            with self.subTest(vendor=vendor, family=family, root_port=root_port):
                output = self.draw(machine(vendor, family, root_port))
                self.assertIn(f"0000:03:00.0  0000:00:02.0  {verdict}: ", output)
                self.assertIn("0000:03:00.0  0000:04:00.0  yes: below 0000:01:00.0", output)


class Bench(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def bench(self, *options, **environment):
        return baton("bench", "dma", "--seconds=0", "--span=4m", "--depths=4", *options, **environment)

    def test_every_route_has_a_row_and_a_reason_and_no_file_is_left(self):
        result = self.bench("--memory=main,HUGE", "--sizes=4k,1000", "--writers=0", f"--folder={self.folder}")
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertEqual(len(re.findall(r"(direct|staged) +\d+ +4 +\d+\.\d ", result.stdout)), 8 + 8 + 6, result.stdout)
        self.assertRegex(result.stdout, "file to huge is staged: .*(multiple of the page size|no O_DIRECT)")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_copies_reach_a_gpu_beside_writers(self):
        options = ["--only=copies", "--memory=main,pinned,cuda", "--sizes=64k", "--writers=1"]
        result = self.bench(*options, LD_LIBRARY_PATH=str(BUILD / "tests/double"))
        for row in ("main +cuda +staged", "pinned +cuda +direct", "cuda +cuda +direct"):
            self.assertRegex(result.stdout, row + r".*\d%\n")

    def test_a_file_that_it_did_not_make_is_never_written(self):
        file = self.folder / "precious"
        file.write_text("data")
        result = self.bench("--memory=main", f"--device={file}", f"--overwrite={file}")
        self.assertIn("is no block device", result.stdout)
        self.assertEqual((result.returncode, file.read_text()), (1, "data"))

    def test_bad_options_are_named(self):
        for option, words in [
            ("--memory=tape", "the memory is 'tape'"),
            ("--sizes=0", "--sizes has 0"),
            ("--sizes=8m", "raise --span"),
            ("--depths=0", "--depths has 0"),
            ("--overwrite=x", "requires --device"),
        ]:
            result = self.bench("--memory=main", f"--folder={self.folder}", option)
            self.assertIn(words, result.stdout)
            self.assertNotEqual(result.returncode, 0)
