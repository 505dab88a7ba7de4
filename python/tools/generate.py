"""Usage: generate.py LIBRARY FOLDER

Completes the package in FOLDER: the library, its declarations for cffi (_ffi.py), and typed
enums, structs, functions and methods (_api.py). A function is left out of _api.py where its
declaration does not say how much memory a pointer covers, or for how long it is kept.
"""

import keyword
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from headers import STANDARD_TYPES, Function, Headers, Macro, Variable, read_headers

# Written by hand, on generated methods.
OBJECTS = ["Graph", "Group", "Plan", "Scope", "Store", "Tensor"]
UPDATERS = ["plait_recipe_set"]  # they change a struct in place, which Python does by itself
PLAIN = {
    **dict.fromkeys(["int", "unsigned", *STANDARD_TYPES], "int"),
    **dict.fromkeys(["float", "double"], "float"),
    "bool": "bool",
    "plait_graph *": "Graph",
    "plait_group *": "Group",
    "plait_plan *": "Plan",
    "plait_store *": "Store",
    "plait_scope": "Scope",
    "plait_tensor": "Tensor",
}
ARGUMENTS = {
    **PLAIN,
    "char *": "str | PathLike[str] | None",
    "plait_shape": "Sequence[int] | int",
    "plait_axes": "Sequence[int] | int | None",
    "plait_store *": "Store | None",
    "plait_tensor": "Tensor | float",
    "plait_labelled": "Labelled",
}
RESULTS = {**PLAIN, "char *": "str | None", "plait_shape": "tuple[int, ...]"}
FIELDS = {
    **ARGUMENTS,
    "char *": "str | None",
    "plait_tensor": "Tensor | None",
    "plait_scope": "Scope | None",
    "plait_graph *": "Graph | None",
    "plait_group *": "Group | None",
    "double *": "Sequence[float] | None",
    "plait_setting[]": "Mapping[str, float | str]",
}

PREAMBLE = '''"""Generated from the C headers. Do not edit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from ._call import Out, call, common_length
from ._core import Enum, Handle, Struct, Value

if TYPE_CHECKING:
    from ._evaluation import Labelled
    from ._graph import Graph, Scope, Tensor
    from ._group import Group
    from ._plan import Plan, Store
'''


class UnderivableError(Exception):
    pass


def bare(c_type: str) -> str:
    return c_type.removeprefix("const ")


def pointee(c_type: str) -> str:
    return bare(c_type).removesuffix("*").strip()


def class_name(c_name: str) -> str:
    return c_name.removeprefix("plait_").title().replace("_", "")


def identifier(name: str) -> str:
    return name + "_" if keyword.iskeyword(name) else name


def docstring(text: str) -> str:
    return '    """' + text.replace("\\", "\\\\").replace('"', '\\"') + '"""\n'


class Writer:
    def __init__(self, headers: Headers) -> None:
        self.headers = headers
        self.exports: list[str] = []
        self.methods: dict[str, list[str]] = {name: [] for name in OBJECTS}
        self.structs: dict[str, list[tuple[str, str, str]]] = {}  # name, annotation, default

    def annotation(self, c_type: str, table: dict[str, str]) -> str:
        target = pointee(c_type)
        if bare(c_type) in table:
            return table[bare(c_type)]
        if c_type.endswith("[]") and table is FIELDS:
            return f"Sequence[{self.annotation(c_type.removesuffix('[]'), RESULTS)}]"
        if c_type in self.headers.enums:
            return class_name(c_type) + ("" if table is RESULTS else " | str")
        if target in self.structs:
            return class_name(target) + (" | None" if table is FIELDS else "")
        if target in self.headers.callbacks and table is FIELDS:
            return self.callable(self.headers.callbacks[target])
        if c_type == f"const {target} *" and target in self.headers.structs and table is FIELDS:
            return "Any"  # a cffi pointer, so that one such option does not lose the rest
        raise UnderivableError

    def callable(self, f: Function) -> str:
        """Only numbers and strings can safely be handed to Python, which may keep them."""
        types = [p.type for p in f.parameters if p.name != "context"]
        if f.result.endswith("*") or any("*" in t and t != "const char *" for t in types):
            raise UnderivableError
        names = [self.annotation(t, RESULTS).removesuffix(" | None") for t in types]
        return f"Callable[[{', '.join(names)}], Any] | None"

    def enum(self, name: str, members: dict[str, int]) -> str:
        prefix = os.path.commonprefix(list(members)).rpartition("_")[0] + "_"
        lines = [
            f"    {member.removeprefix(prefix).removeprefix('E_')} = {value}\n"
            for member, value in members.items()
        ]
        self.exports.append(class_name(name))
        return f"class {class_name(name)}(Enum, c_type={name!r}):\n" + "".join(lines)

    def constant(self, name: str, value: int) -> str:
        self.exports.append(short := name.removeprefix("PLAIT_"))
        return f"{short} = {value}\n"

    def default(self, field: Variable, value: Any) -> str:
        if field.type in self.headers.enums:
            return f"{class_name(field.type)}({value or 0})"
        if field.type == "plait_setting[]":
            return "field(default_factory=dict)"
        if field.type == "plait_shape" or field.type.endswith("[]"):
            return "()"
        zero = {"int": 0, "float": 0.0, "bool": False}.get(PLAIN.get(field.type, ""))
        text = repr(zero if value is None else value)
        return f"float({text!r})" if text in ("inf", "-inf", "nan") else text

    def fields(self, struct: str, macro: Macro | None) -> list[tuple[str, str, str]]:
        """A callable carries its own context. Sizes and counts are filled in for each call."""
        fields: list[tuple[str, str, str]] = []
        previous = ""
        for f in self.headers.structs[struct]:
            if f.name.endswith("_count") and previous.endswith("[]"):
                pass
            elif f.name.endswith("_count") and previous.endswith("*") and f.type == "size_t":
                name, item, _ = fields.pop()
                item = item.removesuffix(" | None").removeprefix("Sequence[").removesuffix("]")
                fields.append((name, f"Sequence[{item}]", "()"))
            elif f.name not in ("size", "context"):
                kind = "int | None" if f.name == "stream" else self.annotation(f.type, FIELDS)
                default = self.default(f, macro and macro.defaults[f.name])
                fields.append((identifier(f.name), kind, default))
            previous = f.type
        return fields

    def dataclass(self, name: str, base: str, doc: str, fields: list[tuple[str, str, str]]) -> str:
        self.exports.append(name)
        lines = "".join(f"    {field}: {kind} = {default}\n" for field, kind, default in fields)
        return f"@dataclass(kw_only=True)\nclass {name}({base}):\n{docstring(doc)}\n{lines}"

    def struct(self, name: str) -> str:
        """A class with the defaults of the struct's first macro, and a subclass for each macro."""
        if name in ARGUMENTS:
            raise UnderivableError
        macros = [macro for macro in self.headers.macros if macro.struct == name]
        self.structs[name] = self.fields(name, macros[0] if macros else None)
        base, doc = class_name(name), self.headers.comments.get(name, name)
        classes = [self.dataclass(base, f"Struct, c_type={name!r}", doc, self.structs[name])]
        for macro in macros:
            short = macro.name.removeprefix("PLAIT_")
            classes.append(self.dataclass(short, base, macro.name, self.fields(name, macro)))
        return "\n\n".join(classes)

    def function(self, f: Function) -> str:
        if f.name.endswith("_free") or f.name in UPDATERS or f.result == "plait_graph *":
            raise UnderivableError
        reports = f.result in ("void", "plait_status")
        results = [] if reports else [self.annotation(f.result, RESULTS)]
        lists = [p.name for p in f.parameters if p.type == "const plait_tensor *"]
        counted = any(p.name == "count" for p in f.parameters)
        count = f"common_length({', '.join(lists)})"
        positional = [p for p in f.parameters if p.name != "options"]
        parameters, keywords, arguments = [], [], []
        for p in f.parameters:
            name, target = identifier(p.name), pointee(p.type)
            written = p.type.endswith("**") or p.type.endswith("*") and p.type == bare(p.type)
            if p.name in lists and counted:
                parameters.append(f"{name}: Sequence[Tensor | None]")
                arguments.append(name)
            elif p.name == "count" and lists:
                arguments.append(count)
            elif p.type == "plait_tensor *" and lists:
                results.append("list[Tensor | None]")
                arguments.append(f"Out({count})")
            elif written and p.type not in PLAIN:
                if counted or not reports or p.type == "char *":
                    raise UnderivableError
                results.append(self.annotation(target, RESULTS).removesuffix(" | None"))
                arguments.append("Out()")
            elif p.name in ("options", "task") and target in self.structs:
                keywords = ["*", *(f"{n}: {t} = {d}" for n, t, d in self.structs[target])]
                given = ", ".join(f"{n}={n}" for n, _, _ in self.structs[target])
                arguments.append(f"{class_name(target)}({given})")
            elif p.name == "present" and p is positional[-1]:
                parameters.append("present: Tensor | None = None")
                arguments.append(name)
            else:
                default = " = None" if p.name == "axes" and p is f.parameters[-1] else ""
                parameters.append(f"{name}: {self.annotation(p.type, ARGUMENTS)}{default}")
                arguments.append(name)
        names = [p.partition(":")[0] for p in parameters + keywords]
        if len(set(names)) < len(names):
            raise UnderivableError
        result = f"tuple[{', '.join(results)}]" if len(results) > 1 else (results or ["None"])[0]
        name = identifier(f.name.removeprefix("plait_"))
        self.exports.append(name)
        self.add_method(f, name)
        return (
            f"def {name}({', '.join(parameters + keywords)}) -> {result}:\n"
            + docstring(f"{self.headers.comments.get(f.name, '')}\n\nCalls {f.name}.".strip())
            + f"    result: {result} = call({', '.join([repr(f.name), *arguments])})\n"
            + "    return result\n"
        )

    def add_method(self, f: Function, name: str) -> None:
        """plait_plan_dump(plan, ...) is plan.dump(...), and plait_relu(x) is x.relu()."""
        owner = PLAIN.get(bare(f.parameters[0].type), "") if f.parameters else ""
        if owner in OBJECTS:
            method = identifier(name.removeprefix(owner.lower() + "_"))
            self.methods[owner].append(f"    {method} = {name}\n")

    def module(self) -> str:
        parts = [PREAMBLE, *(self.enum(*enum) for enum in self.headers.enums.items())]
        parts += [self.constant(*constant) for constant in self.headers.constants.items()]
        jobs: list[tuple[Any, Any]] = [(self.struct, name) for name in self.headers.structs]
        for write, declaration in jobs + [(self.function, f) for f in self.headers.functions]:
            try:
                parts.append(write(declaration))
            except UnderivableError:
                continue
        for owner, methods in self.methods.items():
            base = "Value" if owner in ("Scope", "Tensor") else "Handle"
            parts.append(f"class {owner}Methods({base}):\n" + "".join(methods))
        return "\n\n".join([*parts, f"__all__ = {self.exports!r}\n"])


def generate(library: Path, folder: Path) -> None:
    headers = read_headers()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "libplait.so").unlink(missing_ok=True)  # a running program may have it mapped
    shutil.copy(library, folder / "libplait.so")
    (folder / "_api.py").write_text(Writer(headers).module(), "utf-8")
    (folder / "_ffi.pyi").write_text("from typing import Any\n\nffi: Any\n", "utf-8")
    headers.ffi.set_source("plait._ffi", None)
    headers.ffi.emit_python_code(str(folder / "_ffi.py"))


if __name__ == "__main__":
    generate(Path(sys.argv[1]), Path(sys.argv[2]))
