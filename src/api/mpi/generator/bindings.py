"""Writes the exported C functions, which check and convert arguments, call the behaviour and report errors."""

from collections.abc import Iterator

from table import Function, Parameter
from traced import CALLER, closing, opening, twin_of_shortcut

# A call's errors go to the handler of its first parameter of these kinds. Failing those, a call on a group uses the
# handler that it is given, or that of the group's session.
ERROR_SCOPES = ("comm", "file", "session", "win")
# Those of these calls, which have no open file, go to the handler of MPI_FILE_NULL.
OF_NO_FILE = ("MPI_File_delete", "MPI_File_open", "MPI_Register_datarep")
SHORTCUT = ", shortcut "
EXPORT = 'gnu::visibility("default")'


def array_argument(parameter: Parameter) -> str:
    name, length = parameter.name, parameter.length
    if parameter.kind.wide_type:
        return f'Integers({name}, "{name}")' + (f".first({length})" if length else "")
    return f'check_array({name}, {length}, "{name}")' if length else name


def outgoing_argument(parameter: Parameter) -> str:
    name, kind = parameter.name, parameter.kind
    if kind.name in ("pointer", "attribute"):
        return f'*check_pointer(static_cast<void**>({name}), "{name}")'
    if kind.name == "string":
        return f'check_pointer({name}, "{name}")'
    return name if kind.by_address else f'*check_pointer({name}, "{name}")'


def argument(parameter: Parameter) -> str:
    name, kind = parameter.name, parameter.kind
    if "raw" in parameter.modifiers:
        return name
    if kind.name == "status":
        if parameter.direction != "out":
            return kind.convert.format(name)
        return f'status_or_null({name}, "{name}"{f", {parameter.length}" if parameter.length else ""})'
    if parameter.length is not None:
        return array_argument(parameter)
    if "optional" in parameter.modifiers:
        incoming_handle = kind.object and parameter.direction == "in"
        return f'resolve_optional<{kind.object}>({name}, "{name}")' if incoming_handle else name
    return kind.convert.format(name) if parameter.direction == "in" else outgoing_argument(parameter)


def arguments(function: Function) -> Iterator[tuple[Parameter, str]]:
    """The behaviour's arguments. A buffer, its count and its datatype become one."""
    rest = iter(function.parameters)
    for parameter in rest:
        if parameter.kind.name != "data":
            yield parameter, argument(parameter)
            continue
        names = [parameter.name, next(rest).name, next(rest).name]
        data = 'Data{{{0}, {1}, {2}, "{0}", "{1}", "{2}"}}'.format(*names)
        yield parameter, data if "lazy" in parameter.modifiers else f"{data}.buffer()"


def error_scope(function: Function) -> Parameter | None:
    handles = [each for each in function.parameters if each.length is None and each.direction != "out"]
    first = {each.kind.name: each for each in reversed(handles)}
    of_group = first.get("errhandler", first["group"]) if "group" in first else None
    return next((each for each in handles if each.kind.name in ERROR_SCOPES), of_group)


def body_of(function: Function, wide: bool) -> list[str]:
    converted = list(arguments(function))
    scope = error_scope(function)
    if function.result:
        return [f"return mpi::{function.behaviour}({', '.join(text for _, text in converted)});"]
    lines = []
    report = f'report("{function.symbol(wide)}")'
    if function.name in OF_NO_FILE:
        report = f'report<File>("{function.symbol(wide)}", MPI_FILE_NULL)'
    elif scope:
        value = scope.name
        if scope.direction == "inout":
            value = "scope"
            null = f"{scope.kind.c_type.upper()}_NULL"
            lines.append(f"const auto scope = {scope.name} != nullptr ? *{scope.name} : {null};")
        report = f'report<{scope.kind.object}>("{function.symbol(wide)}", {value})'
    elif function.name.startswith("MPI_T_"):
        report = "current_tool_error()"
    # Ranks are checked against the communicator, and arrays against lengths that have passed their own checks.
    in_order = sorted(converted, key=lambda each: (each[0] is not scope, each[0].length is not None))
    named = function.behaviour.partition(SHORTCUT)[0]
    behaviour = named.removesuffix(", wide")
    names = [f"{parameter.name}_" for parameter, _ in converted]
    if behaviour != named:
        names.append("true" if wide else "false")
    return [
        *lines,
        "try {",
        *(f"  auto&& {parameter.name}_ = {text};" for parameter, text in in_order),
        f"  mpi::{behaviour}({', '.join(names)});",
        *(f"  {line}" for line in closing(function)),
        "  return MPI_SUCCESS;",
        "} catch (...) {",
        f"  return {report};",
        "}",
    ]


def helper(function: Function, wide: bool, prefix: str, body: list[str]) -> list[str]:
    return [f"[[gnu::noinline]] static {function.signature(wide, prefix)} {{", *(f"  {line}" for line in body), "}"]


def definition(function: Function, wide: bool) -> str:
    body = body_of(function, wide)
    lines = []
    if name := function.behaviour.partition(SHORTCUT)[2]:
        values = ", ".join(each.name for each in function.parameters)
        shortcut, full = f"mpi::{name}({values})", f"full_{function.symbol(wide)}({values})"
        lines = helper(function, wide, "full_", body)
        lines += helper(function, wide, "traced_", twin_of_shortcut(function, shortcut, full))
        body = [
            "if (trace::on()) {",
            f"  call_site = {CALLER};",
            f"  return traced_{function.symbol(wide)}({values});",
            "}",
            f"return {shortcut} ? MPI_SUCCESS : {full};",
        ]
    else:
        body = opening(function) + body
    lines += [
        f"[[{EXPORT}]] {function.signature(wide, 'P')} {{",
        *(f"  {line}" for line in body),
        "}",
        f'[[{EXPORT}, gnu::weak, gnu::alias("P{function.symbol(wide)}")]] {function.signature(wide)};',
    ]
    if function.abis:
        lines = ["#if " + " || ".join(f"defined(BATON_ABI_{abi.upper()})" for abi in function.abis), *lines, "#endif"]
    return "\n".join(lines) + "\n"


def bindings(functions: list[Function]) -> str:
    return "\n".join(
        [
            "// Generated from the API table.",
            '#include "api/mpi/arguments.hpp"\n#include "api/mpi/tracing.hpp"\n',
            '#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored "-Wunused-parameter"',
            '// NOLINTBEGIN\nnamespace baton::mpi {\nextern "C" {\n',
            *(definition(each, wide) for each in functions for wide in each.forms()),
            "}\n}\n// NOLINTEND\n#pragma GCC diagnostic pop\n",
        ]
    )
