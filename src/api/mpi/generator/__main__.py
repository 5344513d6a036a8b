"""Turns the API table into each ABI's mpi.h and each chapter's exported functions."""

import argparse
import sys
from pathlib import Path

from bindings import bindings
from header import header
from table import Function, TableError, read_chapter, read_constants

SOURCES = Path(__file__).resolve().parent.parent


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def generate(build: Path, chapters: dict[str, list[Function]]) -> None:
    constants = read_constants(SOURCES / "abi" / "constants.txt")
    functions = sorted((each for chapter in chapters.values() for each in chapter), key=lambda each: each.name)
    for abi in sorted({abi for each in constants for abi in each.values}):
        folder = build / "include" if abi == "standard" else build / "generated" / abi
        write_if_changed(folder / "mpi.h", header(abi, SOURCES / "abi", constants, functions))
    folder = build / "generated" / "bindings"
    for name, chapter in chapters.items():
        write_if_changed(folder / f"{name}.inc", bindings([each for each in chapter if each.behaviour]))
    write_if_changed(folder / "missing.inc", bindings([each for each in functions if not each.behaviour]))


def missing_table(chapters: dict[str, list[Function]]) -> str:
    lines = ["| Chapter | Missing functions |", "|---|---|"]
    for name, chapter in chapters.items():
        missing = [f"`{each.name}`" for each in chapter if not each.behaviour]
        if missing:
            listed = f"All {len(chapter)}" if len(missing) == len(chapter) > 8 else ", ".join(missing)
            lines.append(f"| {name} | {listed} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--build", type=Path, metavar="FOLDER", help="write the generated files below this folder")
    action.add_argument("--missing", action="store_true", help="print the table of missing functions for docs/mpi.md")
    options = parser.parse_args()
    try:
        chapters = {path.stem: read_chapter(path) for path in sorted((SOURCES / "table").glob("*.api"))}
        if options.missing:
            print(missing_table(chapters))
        else:
            generate(options.build, chapters)
    except TableError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
