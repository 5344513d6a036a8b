"""Reads the API table and the table of constants. docs/mpi.md describes their format."""

import re
from dataclasses import dataclass
from pathlib import Path

from kinds import Kind, kind_named

DIRECTIONS = ("out", "inout")
MODIFIERS = ("optional", "raw", "lazy")
ENTRY = re.compile(r"(\w+)\((.*)\)(?::\s*(\w+))?\s*->\s*(\S.*)")
KIND = re.compile(r"(\w+)(?:\[(\w*)\])?")


class TableError(Exception):
    """A mistake in a table, with its file and line."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    direction: str  # "in", "out" or "inout"
    modifiers: frozenset[str]
    length: str | None  # None for a scalar, "" for an array whose length is not a parameter

    def declaration(self, wide: bool) -> str:
        c_type = self.kind.c_type_in(wide)
        const = "const " if self.direction == "in" and self.kind.constant else ""
        if self.length is not None:
            return f"{const}{c_type} {self.name}[]{self.kind.suffix}"
        if self.kind.by_address:
            return f"{const}{c_type}* {self.name}{self.kind.suffix}"
        return f"{c_type}{'' if self.direction == 'in' else '*'} {self.name}"


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    variadic: bool
    result: Kind | None  # None where the function returns an error code
    behaviour: str
    abis: tuple[str, ...]  # empty for a function of every ABI

    def forms(self) -> list[bool]:
        """The values of `wide`: a function has a large-count twin if one of its kinds has a wide type."""
        return [False, True] if any(each.kind.wide_type for each in self.parameters) else [False]

    def symbol(self, wide: bool) -> str:
        return self.name + ("_c" if wide else "")

    def signature(self, wide: bool, prefix: str = "") -> str:
        declarations = [each.declaration(wide) for each in self.parameters] + ["..."] * self.variadic
        result = self.result.c_type if self.result else "int"
        return f"{result} {prefix}{self.symbol(wide)}({', '.join(declarations) or 'void'})"

    def belongs_to(self, abi: str) -> bool:
        return not self.abis or abi in self.abis


@dataclass(frozen=True)
class Constant:
    name: str
    c_type: str
    values: dict[str, str]  # by ABI; an ABI that lacks the constant has no entry


def parse_parameter(text: str) -> Parameter:
    words = text.split()
    flags = {word for word in words if word in DIRECTIONS + MODIFIERS}
    rest = [word for word in words if word not in flags]
    match = KIND.fullmatch(rest[0]) if len(rest) in (1, 2) else None
    if not match:
        raise ValueError(f"'{text}' is not of the form [modifiers] kind[length] [name]")
    direction = next((each for each in DIRECTIONS if each in flags), "in")
    name = rest[1] if len(rest) == 2 else match[1]
    return Parameter(name, kind_named(match[1]), direction, frozenset(flags - set(DIRECTIONS)), match[2])


def parse_function(text: str, abis: tuple[str, ...]) -> Function:
    match = ENTRY.fullmatch(text)
    if not match:
        raise ValueError("expected Name(parameters)[: result] -> behaviour")
    texts = [each.strip() for each in match[2].split(",") if each.strip()]
    parameters = tuple(parse_parameter(each) for each in texts if each != "...")
    names = [each.name for each in parameters]
    for position, each in enumerate(parameters):
        if each.length and each.length not in names:
            raise ValueError(f"the length of {each.name} is not a parameter")
        followers = [other.kind.name for other in parameters[position + 1 : position + 3]]
        if each.kind.name == "data" and followers != ["count", "datatype"]:
            raise ValueError(f"{each.name} must be followed by its count and datatype")
    name = match[1] if match[1].startswith("MPIX_") else f"MPI_{match[1]}"
    return Function(name, parameters, "..." in texts, kind_named(match[3]) if match[3] else None, match[4], abis)


def entries(path: Path) -> list[tuple[int, str]]:
    """Each entry with its first line's number. An indented line continues the one before it."""
    found: list[tuple[int, str]] = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        text = line.partition("#")[0].strip()
        if text and line[0].isspace() and found:
            found[-1] = (found[-1][0], f"{found[-1][1]} {text}")
        elif text:
            found.append((number, text))
    return found


def read_chapter(path: Path) -> list[Function]:
    functions = []
    abis: tuple[str, ...] = ()
    for number, text in entries(path):
        if text.startswith("@only "):
            abis = tuple(text.split()[1:])
            continue
        try:
            functions.append(parse_function(text, abis))
        except ValueError as error:
            raise TableError(f"{path}:{number}: {error}") from error
    return functions


def read_constants(path: Path) -> list[Constant]:
    (_, heading), *rows = entries(path)
    abis = heading.split()[2:]
    constants = []
    for number, text in rows:
        if len(text.split()) != len(abis) + 2:
            raise TableError(f"{path}:{number}: expected a name, a type and {len(abis)} values")
        name, c_type, *values = text.split()
        constants.append(Constant(name, c_type, {a: v for a, v in zip(abis, values, strict=True) if v != "-"}))
    return constants
