#!/usr/bin/env python3
"""Runs a shell command as root in an emulated machine that has Soft-RoCE, and exits with its status.

The guest sees this machine's files, read-only, and has no network. Soft-RoCE works in network namespaces only on
recent kernels, so the guest's is Debian's backported one, which is unpacked into the user's cache on first use.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SUITE = "trixie-backports"
KERNEL = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "baton" / f"linux-{SUITE}"
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "veth", "rdma_rxe", "rdma_ucm", "ib_uverbs", "sch_netem"]
MODULES += ["bridge", "sch_ingress", "cls_bpf", "cls_u32", "act_gact"]
LAST_WORDS = "guest's status:"

INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 host /host
cd /host
/busybox mount -t proc proc proc
/busybox mount -t sysfs sysfs sys
/busybox mount -t devtmpfs dev dev
/busybox ln -s /proc/self/fd dev/fd
/busybox mkdir dev/shm
/busybox cp /busybox dev/shm
exec /busybox switch_root /host /bin/bash -c {script}
"""


def output_of(*command: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def fetch_kernel(work: Path) -> None:
    """Leaves in KERNEL the image, and the modules under lib/modules."""
    archive = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[0]
    (work / "sources.list").write_text(f"deb {archive} {SUITE} main\n")
    (work / "lists/partial").mkdir(parents=True)
    (work / "none").mkdir()
    private = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": work / "none",
        "Dir::State::Lists": work / "lists",
        "Dir::Cache": work,
        "APT::Sandbox::User": "root",
    }
    options = [f"--option={name}={value}" for name, value in private.items()]
    output_of("apt-get", *options, "update")
    release = re.findall(r"linux-image-(\d\S+-amd64)", output_of("apt-cache", *options, "show", "linux-image-amd64"))[0]
    packages = [f"linux-{part}-{release}" for part in ("base", "binary", "modules")]
    output_of("apt-get", *options, "download", *packages, folder=work)
    for package in work.glob("*.deb"):
        output_of("dpkg-deb", "--extract", package, work / "tree")

    root = work / "tree/usr"
    output_of("depmod", "--basedir", root, release)
    shutil.copy(next(path for path in (work / "tree").rglob("vmlinuz*") if path.is_file()), root / "image")
    root.rename(KERNEL)


def unpack_modules(names: list[str], folder: Path) -> None:
    """Gives them, and those that they need, names in the order of their loading."""
    release = next((KERNEL / "lib/modules").iterdir()).name
    plan = output_of("modprobe", "--dirname", KERNEL, "--set-version", release, "--show-depends", "--all", *names)
    folder.mkdir(parents=True)
    for order, module in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE))):
        with (folder / f"{order:03}.ko").open("wb") as plain:
            subprocess.run(["xz", "--decompress", "--stdout", "--force", module], stdout=plain, check=True)


def make_initramfs(work: Path, command: str, modules: list[str]) -> Path:
    script = f"""
        export PATH=/usr/sbin:/usr/bin TMPDIR=/dev/shm
        ulimit -l unlimited
        cd {shlex.quote(os.getcwd())} && bash -c {shlex.quote(command)}
        echo "{LAST_WORDS} $?"
        /dev/shm/busybox poweroff -f"""
    tree = work / "initramfs"
    unpack_modules(MODULES + modules, tree / "modules")
    shutil.copy("/bin/busybox", tree)
    (tree / "host").mkdir()
    (tree / "init").write_text(INIT.format(script=shlex.quote(script)))
    (tree / "init").chmod(0o755)
    output_of("sh", "-c", "find . | ./busybox cpio -o -H newc >../initramfs.cpio", folder=tree)
    return work / "initramfs.cpio"


def boot(initramfs: Path, options: argparse.Namespace) -> int:
    machine = ["-machine", "q35", "-accel", "tcg", "-cpu", options.cpu, "-m", "2G"]  # two processors may hang at boot
    machine += ["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", *shlex.split(options.qemu)]
    if options.counted_time:
        machine += ["-icount", "shift=0,sleep=off"]
    files = ["-virtfs", "local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap"]
    kernel = ["-kernel", str(KERNEL / "image"), "-initrd", str(initramfs)]
    kernel += ["-append", f"console=ttyS0 loglevel=2 panic=-1 mitigations=off {options.append}"]
    status = 125  # if it never says
    command = ["qemu-system-x86_64", *machine, *files, *kernel]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    ) as qemu:
        for line in qemu.stdout or []:
            print(line, end="", flush=True)
            if LAST_WORDS in line:
                status = int(line.split()[-1])
    return status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command")
    parser.add_argument("--module", action="append", default=[], help="a further kernel module to load")
    parser.add_argument(
        "--counted-time",
        action="store_true",
        help="advance the clock 1 ns an instruction and skip idle time, so that the host's load does not show",
    )
    parser.add_argument("--cpu", default="max", help="QEMU's model of the processor")
    parser.add_argument("--append", default="", help="further options for the kernel")
    parser.add_argument("--qemu", default="", help="further arguments for QEMU, such as devices")
    options = parser.parse_args()
    KERNEL.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=KERNEL.parent) as work:
        if not KERNEL.exists():
            fetch_kernel(Path(work))
        status = boot(make_initramfs(Path(work), options.command, options.module), options)
    sys.exit(status)


if __name__ == "__main__":
    main()
