"""Reads the public headers: their declarations, comments and the defaults of their macros."""

import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cffi
from pycparser import CParser, c_ast

INCLUDE = Path(__file__).resolve().parents[2] / "include"
STANDARD_TYPES = ["size_t", *(f"{u}int{n}_t" for u in ("", "u") for n in (8, 16, 32, 64))]


@dataclass
class Variable:
    """A parameter or a field. `type` is spelled like "const plait_tensor *"."""

    name: str
    type: str


@dataclass
class Function:
    name: str
    result: str
    parameters: list[Variable]


@dataclass
class Macro:
    """An option macro, such as PLAIT_ADAMW, and the struct that it gives with no arguments."""

    name: str
    struct: str
    defaults: Any


@dataclass
class Headers:
    ffi: Any
    comments: dict[str, str]
    functions: list[Function] = field(default_factory=list)
    callbacks: dict[str, Function] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)  # of enums without a name
    structs: dict[str, list[Variable]] = field(default_factory=dict)
    macros: list[Macro] = field(default_factory=list)


def run_compiler(source: str, *flags: str) -> str:
    command = [*shlex.split(os.environ.get("CC", "cc")), "-std=c11", f"-I{INCLUDE}", *flags]
    source = '#include "plait/plait.h"\n' + source
    return subprocess.check_output([*command, "-x", "c", "-"], input=source, encoding="utf-8")


def declarations(*flags: str) -> str:
    """The preprocessed headers, less whatever the system's headers declare."""
    kept, ours = [], False
    for line in run_compiler("", "-E", *flags).splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            ours = Path(marker[1]).parent.name == "plait"
        elif ours and not line.startswith("#"):
            kept.append(line)
    return "\n".join(kept)


def comments(text: str) -> dict[str, str]:
    """A comment belongs to the declarations between it and the next comment or blank line."""
    found = {}
    for match in re.finditer(r"^/\*((?:(?!\*/).)*)\*/\n((?:(?!/\*)[^\n]+\n)*)", text, re.M | re.S):
        for name in re.findall(r"^(?:PLAIT_API [^(]*?|\} )(plait_\w+)[(;]", match[2], re.M):
            found[name] = re.sub(r"\n \* ?", "\n", match[1]).strip()
    return found


def spell(node: Any) -> str:
    if isinstance(node, c_ast.PtrDecl):
        return (spell(node.type) + " *").replace("* *", "**")
    if isinstance(node, c_ast.ArrayDecl):
        return spell(node.type) + "[]"
    if isinstance(node, c_ast.TypeDecl) and isinstance(node.type, c_ast.IdentifierType):
        return " ".join([*node.quals, *node.type.names]).replace("_Bool", "bool")
    return "?"


def function(name: str, node: Any) -> Function:
    parameters = [
        Variable("...", "...")
        if isinstance(p, c_ast.EllipsisParam)
        else Variable(p.name, spell(p.type))
        for p in node.args.params
    ]
    return Function(name, spell(node.type), [p for p in parameters if p.type != "void"])


def member(headers: Headers, struct: str, node: Any) -> Variable:
    """A function type that is written in place gets a name, as if it had a typedef."""
    if isinstance(node.type.type, c_ast.FuncDecl):
        name = f"{struct}.{node.name}"
        headers.callbacks[name] = function(name, node.type.type)
        return Variable(node.name, name + " *")
    return Variable(node.name, spell(node.type))


def add_type(headers: Headers, name: str, node: Any) -> None:
    if isinstance(node, c_ast.FuncDecl):
        headers.callbacks[name] = function(name, node)
    elif isinstance(node.type, c_ast.Enum):
        values = headers.ffi.typeof(name).relements
        headers.enums[name] = {e.name: values[e.name] for e in node.type.values.enumerators}
    elif isinstance(node.type, c_ast.Struct) and node.type.decls:
        headers.structs[name] = [member(headers, name, d) for d in node.type.decls]


def evaluate_macros(headers: Headers, text: str) -> None:
    """The compiler works out the defaults, so a macro may be written in any way that C allows."""
    structs, source = {}, ""
    for name in re.findall(r"^#define (PLAIT_\w+)\(\.\.\.\)", text, re.M):
        expansion = run_compiler(f"{name}()", "-E", "-P").splitlines()[-1]
        expansion = re.sub(r"=\s*}", "= {0}}", expansion)  # an argument that must be given
        if match := re.match(r"\((&?)\((\w+)\) ?{ ?\.", expansion.strip()):
            structs[name] = match[2]
            source += f"{match[2]} get_{name}(void) {{ return {'*' * len(match[1])}{expansion}; }}"
    probe = cffi.FFI()
    probe.include(headers.ffi)
    probe.cdef("".join(f"{struct} get_{name}(void);" for name, struct in structs.items()))
    with tempfile.TemporaryDirectory() as folder:
        run_compiler(source, "-w", "-shared", "-fPIC", "-o", f"{folder}/probe.so")
        library = probe.dlopen(f"{folder}/probe.so")
    for name, struct in structs.items():
        given = getattr(library, f"get_{name}")()
        defaults = {f.name: plain(probe, getattr(given, f.name)) for f in headers.structs[struct]}
        headers.macros.append(Macro(name, struct, defaults))


def plain(ffi: Any, value: Any) -> Any:
    """A number or a string; None for any other default, which is null."""
    if not isinstance(value, ffi.CData):
        return value
    return ffi.string(value).decode() if ffi.typeof(value).cname == "char *" and value else None


def read_headers() -> Headers:
    text = "\n".join(path.read_text("utf-8") for path in sorted(INCLUDE.glob("plait/*.h")))
    source = declarations("-D__attribute__(x)=")
    headers = Headers(cffi.FFI(), comments(text))
    headers.ffi.cdef(source)
    prelude = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    for node in CParser().parse(prelude + source).ext:
        if isinstance(node, c_ast.Typedef):
            add_type(headers, node.name, node.type)
        elif isinstance(node.type, c_ast.FuncDecl):
            headers.functions.append(function(node.name, node.type))
        elif isinstance(node.type, c_ast.Enum):
            process = headers.ffi.dlopen(None)  # cffi gives constants only through a library
            for e in node.type.values.enumerators:
                headers.constants[e.name] = getattr(process, e.name)
    evaluate_macros(headers, text)
    return headers
