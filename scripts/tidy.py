#!/usr/bin/env python3
"""tidy.py BUILD FILE...: runs clang-tidy once on each file, however many times the build compiles it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Clang cannot read GCC's precompiled headers, and without them each file must include what it uses.
GCC_ONLY = re.compile(r" -Winvalid-pch| -include \S*cmake_pch\.hxx| -fno-ipa-modref")


def tidy(database: str, file: Path) -> bool:
    command = ["clang-tidy", "-p", database, "--quiet", "--extra-arg=-w", str(file)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout, done.stderr, flush=True)
    return done.returncode == 0


def main(build: str, *names: str) -> int:
    commands = json.loads(GCC_ONLY.sub("", (Path(build) / "compile_commands.json").read_text()))
    first = {Path(command["file"]).resolve(): command for command in reversed(commands)}
    files = [Path(name).resolve() for name in names]
    for file in files:
        if file not in first:
            print(f"{file} is not part of this build, so it is not checked")
    files = [file for file in files if file in first]

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        (Path(database) / "compile_commands.json").write_text(json.dumps(list(first.values())))
        passed = sum(pool.map(lambda file: tidy(database, file), files))
    print(f"clang-tidy passed {passed} of {len(files)} files")
    return int(passed != len(files))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
