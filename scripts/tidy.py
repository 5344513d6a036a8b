#!/usr/bin/env python3
"""tidy.py BUILD FILE...: runs clang-tidy once on each file, however many times the build compiles it.

Most of clang-tidy's time goes on the system's headers, so the files of one folder that have the same flags are read as
one translation unit. Private names may then clash: a file that draws a complaint fails only if it does so alone.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Clang cannot read GCC's precompiled headers, and without them each file must include what it uses.
GCC_ONLY = re.compile(r" -Winvalid-pch| -include \S*cmake_pch\.hxx| -fno-ipa-modref| -mstringop-strategy=\w+")
COMPLAINT = re.compile(r"^(?:(\S+):\d+:\d+: )?error: ", re.MULTILINE)
SETTINGS = Path(__file__).parent.parent / ".clang-tidy"


def flags_of(command: str) -> tuple[str, ...]:
    return tuple(shlex.split(GCC_ONLY.sub("", command).partition(" -o ")[0])[1:])


def failures(files: list[Path], flags: tuple[str, ...]) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in files)
        unit.flush()
        source = str(files[0]) if len(files) == 1 else unit.name
        command = ["clang-tidy", f"--config-file={SETTINGS}", "--quiet", source, "--", *flags, "-w", "-ferror-limit=0"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return 0
    if len(files) == 1:
        print(done.stdout, done.stderr, flush=True)
        return 1

    # A file answers for the header and the generated code that have its name.
    blamed = {Path(place).stem for place in COMPLAINT.findall(done.stdout)}
    suspects = [file for file in files if file.stem in blamed]
    if not blamed or blamed != {file.stem for file in suspects}:
        suspects = files
    if len(suspects) < len(files):
        return failures(suspects, flags)
    return failures(files[::2], flags) + failures(files[1::2], flags)


def main(build: str, *names: str) -> int:
    entries = json.loads((Path(build) / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in reversed(entries)}
    batches: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    for file in (Path(name).resolve() for name in names):
        if file in commands:
            batches[file.parent, flags_of(commands[file])].append(file)
        else:
            print(f"{file} is not part of this build, so it is not checked")

    longest_first = sorted(batches.items(), key=lambda batch: -len(batch[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = sum(pool.map(lambda batch: failures(batch[1], batch[0][1]), longest_first))
    checked = sum(map(len, batches.values()))
    print(f"clang-tidy passed {checked - failed} of {checked} files")
    return int(failed != 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
