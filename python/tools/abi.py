"""Usage: abi.py check|record BUILD

Holds the public interface against what tests/abi/ records of it, or records it anew.

declarations.txt has the headers' declarations. Those and today's are each built into a library of
empty functions, for abidiff to compare, so the record suits any compiler and any libabigail.
names.txt has what abidiff cannot see. Each word of its lines must still be there.
"""

import inspect
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import plait
from headers import INCLUDE, declarations, read_headers, run_compiler

RECORD = INCLUDE.parent / "tests" / "abi"
EXPORTED = '__attribute__((visibility("default"))) '
GROWS_WITHOUT_SIZE = ["plait_host_call"]  # only the library makes one
UNPROMISED = re.compile(r"PLAIT_(\w+_H|H|API|VERSION|PRINTF)")

Names = Iterator[tuple[str, list[str]]]


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, encoding="utf-8")


# ---- Functions and types ----


def declaration_lines() -> str:
    """One declaration a line. The functions are those that start with `extern`."""
    text = " ".join(declarations().split()).replace(EXPORTED, "extern ")
    text = re.sub(r" __attribute__\(\(format\(.*?\)\)\)", "", text)
    return re.sub(r"; (?=extern |typedef |enum )", ";\n", text) + "\n"


def describe(lines: str, folder: Path) -> Element:
    """What abidw finds in a library that defines these declarations."""
    source, library = folder / "stub.c", folder / "stub.so"
    definitions = re.sub(r"^extern (.*);$", r"\1 {}", lines, flags=re.M)
    source.write_text("#include <stddef.h>\n#include <stdint.h>\n" + definitions, "utf-8")
    output("gcc", "-std=c11", "-w", "-g", "-shared", "-fPIC", source, "-o", library)
    text = output("abidw", "--no-show-locs", library)
    return ElementTree.fromstring(re.sub(r" hash='[^']*'", "", text))


def types(abi: Element, tag: str) -> dict[str, Element]:
    by_id = {element.get("id"): element for element in abi.iter(tag)}
    typedefs = [t for t in abi.iter("typedef-decl") if t.get("type-id") in by_id]
    return {t.attrib["name"]: by_id[t.get("type-id")] for t in typedefs}


def undo_growth(old: Element, new: Element) -> None:
    """Takes out of `new` the fields and the enumerators that may be added."""
    structs, enums = types(new, "class-decl"), types(new, "enum-decl")
    for name, before in types(old, "class-decl").items():
        sized = before.find("data-member[1]/var-decl[@name='size']") is not None
        if name in structs and (sized or name in GROWS_WITHOUT_SIZE):
            size = before.attrib["size-in-bits"]
            if remove_from(structs[name], "data-member", "layout-offset-in-bits", int(size)):
                structs[name].set("size-in-bits", size)
    for name, before in types(old, "enum-decl").items():
        if name in enums:
            last = max(int(e.attrib["value"]) for e in before.iter("enumerator"))
            remove_from(enums[name], "enumerator", "value", last + 1)


def remove_from(parent: Element, tag: str, attribute: str, first: int) -> bool:
    added = [child for child in parent.findall(tag) if int(child.attrib[attribute]) >= first]
    for child in added:
        parent.remove(child)
    return bool(added)


def changed_types(recorded: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        old, new = describe(recorded, folder), describe(declaration_lines(), folder)
        undo_growth(old, new)
        files = {folder / "recorded.xml": old, folder / "present.xml": new}
        for path, abi in files.items():
            path.write_bytes(ElementTree.tostring(abi))
        command = ["abidiff", "--harmless", "--no-added-syms", *map(str, files)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if result.returncode:
        yield f"abidiff ended with {result.returncode}:\n{result.stdout}{result.stderr}"


def missing_exports(recorded: str, build: Path) -> Iterator[str]:
    exported = output("nm", "--dynamic", "--defined-only", build / "libplait.so").split()
    for name in re.findall(r"^extern [^(]*?(\w+)\(", recorded, re.M):
        if name not in exported:
            yield f"libplait.so does not export {name}"


# ---- Names and values ----


def header_names() -> Names:
    headers = read_headers()
    options = {macro.name: macro.defaults for macro in headers.macros}
    for name, defaults in options.items():
        yield f"macro {name}", [f"{f}={value}" for f, value in defaults.items() if f != "size"]
    for name, text in re.findall(r"^#define (PLAIT_\w+)(.*)", run_compiler("", "-E", "-dM"), re.M):
        if name not in options and not UNPROMISED.fullmatch(name):
            yield f"macro {name}", [text.replace(" ", "")]
    for name, members in {**headers.enums, "unnamed": headers.constants}.items():
        yield f"enum {name}", [f"{member}={value}" for member, value in members.items()]


def parameters(function: Callable[..., Any]) -> list[str]:
    listed = enumerate(inspect.signature(function).parameters.values())
    return [p.name if p.kind is p.KEYWORD_ONLY else f"{p.name}@{place}" for place, p in listed]


def python_names(prefix: str, members: dict[str, Any]) -> Names:
    for name, value in members.items():
        if inspect.ismodule(value) or name.startswith("_"):
            continue
        if inspect.isclass(value):
            ours = [kind for kind in value.__mro__ if kind.__module__.startswith("plait.")]
            attributes = {n: v for kind in reversed(ours) for n, v in vars(kind).items()}
            names = {*attributes, *getattr(value, "__dataclass_fields__", ())}
            names.update(getattr(value, "__members__", ()))
            yield f"python {name}", sorted(n for n in names if not n.startswith("_"))
            functions = {n: v for n, v in attributes.items() if is_written_by_hand(v)}
            yield from python_names(f"{name}.", functions)
            if is_written_by_hand(value.__init__):
                yield f"python {name}()", parameters(value.__init__)
        else:
            yield f"python {prefix}{name}", parameters(value) if inspect.isfunction(value) else []


def is_written_by_hand(value: Any) -> bool:
    """A generated method is also a function of the package, and is recorded as that."""
    if not inspect.isfunction(value):
        return False
    path = Path(value.__code__.co_filename)
    return path.parent.name == "plait" and path.name != "_api.py"


def listed(name_at: Callable[..., str | None], *arguments: str) -> list[str]:
    return [str(name) for name in takewhile(bool, (name_at(*arguments, i) for i in count()))]


def command_names(build: Path) -> Names:
    for command in re.findall(r"^  ([a-z]+) ", output(build / "plait", "--help"), re.M):
        text = output(build / "plait", command, "--help")
        yield f"command {command}", sorted(set(re.findall(r"^ +(--[\w-]+)", text, re.M)))
        for key, words in re.findall(r"^ +(--[\w-]+) NAME .*: ([\w, -]+ or [\w-]+)$", text, re.M):
            yield f"choices {command} {key}", re.split(", | or ", words)
    yield "backbones", listed(plait.backbone_name)
    yield "policies", listed(plait.policy_name)
    for method in listed(plait.method_name):
        settings = listed(plait.method_setting, method)
        yield f"method {method}", settings
        for setting in settings:
            if choices := listed(plait.setting_choice, method, setting):
                yield f"choices {method} {setting}", choices


def present_names(build: Path) -> dict[str, list[str]]:
    return dict(sorted([*header_names(), *python_names("", vars(plait)), *command_names(build)]))


def changed_names(recorded: str, build: Path) -> Iterator[str]:
    present = present_names(build)
    for line in recorded.splitlines():
        name, _, words = line.partition(":")
        if name not in present:
            yield f"{name} is gone"
        elif lost := [word for word in words.split() if word not in present[name]]:
            yield f"{name} no longer has {' '.join(lost)}"


# ---- The two jobs ----


def record(build: Path) -> None:
    lines = [" ".join([f"{name}:", *words]) + "\n" for name, words in present_names(build).items()]
    (RECORD / "names.txt").write_text("".join(lines), "utf-8")
    (RECORD / "declarations.txt").write_text(declaration_lines(), "utf-8")


def check(build: Path) -> None:
    recorded = (RECORD / "declarations.txt").read_text("utf-8")
    breaks = [
        *changed_types(recorded),
        *missing_exports(recorded, build),
        *changed_names((RECORD / "names.txt").read_text("utf-8"), build),
    ]
    if breaks:
        sys.exit("\n".join([*breaks, "This breaks the recorded interface; see docs/install.md."]))
    print("The recorded interface holds.")


if __name__ == "__main__":
    {"check": check, "record": record}[sys.argv[1]](Path(sys.argv[2]))
