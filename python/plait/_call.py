"""Calls any C function, converting arguments and results by the types that it declares."""

from __future__ import annotations

import keyword
import operator
import os
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ._core import CLASSES, GRAPH, STATUS, Error, Handle, Struct, Value, callback, check, ffi, lib

SHAPE, TENSOR, STRING, ADDRESS = map(ffi.typeof, ["plait_shape", "plait_tensor", "char*", "void*"])
SETTING = ffi.typeof("plait_setting")
NUMPY_NAMES = {"float": "float32", "double": "float64", "int32_t": "int32", "uint8_t": "uint8"}
LEGACY_STREAM = 1  # what CUDA and DLPack call the default stream, which PyTorch calls 0

# By function: checks of what C must take on trust, such as the length of an array.
PRECONDITIONS: dict[str, Callable[..., None]] = {}


@dataclass
class Out:
    """Stands for a parameter that the function writes: one value, or a list of `count`."""

    count: int | None = None


def common_length(*lists: Sized) -> int:
    if len({len(items) for items in lists}) > 1:
        raise Error(lib.PLAIT_E_LENGTH, "the lists differ in length")
    return len(lists[0])


def attribute(field: str) -> str:
    return field + "_" if keyword.iskeyword(field) else field


# ---- Converting ----


class Frame:
    """What one call refers to."""

    def __init__(self, arguments: Sequence[Any] = ()) -> None:
        self.arguments = arguments
        self.handles: list[Handle] = []
        self.memory: list[Any] = []
        self.callbacks: list[Any] = []

    def new(self, pointer: Any, initial: Any = None) -> Any:
        self.memory.append(ffi.new(pointer, initial))
        return self.memory[-1]

    def to_c(self, value: Any, c_type: Any) -> Any:
        if isinstance(value, ffi.CData):
            return value
        if c_type.kind == "enum":
            return CLASSES[c_type](value).value
        if c_type.kind == "primitive":
            return bool(value) if c_type.cname == "_Bool" else number(value)
        if c_type is SHAPE:
            return shape_to_c(value)
        if c_type.kind == "array":
            return self.array_to_c(value, c_type)
        if value is None:
            # cffi would leave an empty struct that is passed by value uninitialised.
            return self.new(ffi.getctype(c_type, "*"))[0] if c_type.kind == "struct" else ffi.NULL
        if c_type.kind == "function":
            return self.function_to_c(value, c_type)
        if c_type in CLASSES:
            return self.object_to_c(value, c_type)
        return self.pointer_to_c(value, c_type)

    def object_to_c(self, value: Any, c_type: Any) -> Any:
        if not isinstance(value, CLASSES[c_type]):
            raise TypeError(f"expected {CLASSES[c_type].__name__}, not {type(value).__name__}")
        if isinstance(value, Handle):
            self.handles.append(value)
            return value._pointer
        if isinstance(value, Value):
            self.handles.append(value._graph)
            return (value._graph._pointer, value._id)
        return self.struct_to_c(value, c_type)

    def struct_to_c(self, value: Struct, c_type: Any) -> dict[str, Any]:
        members, previous = size_of(c_type), ""
        for name, field in c_type.fields:
            if hasattr(value, attribute(name)):
                members[name] = self.to_c(getattr(value, attribute(name)), field.type)
            elif name.endswith("_count") and members[previous]:
                members[name] = len(members[previous])
            previous = name
        return members

    def array_to_c(self, value: Any, c_type: Any) -> list[Any]:
        if c_type.item is SETTING:
            value = settings_to_c(value)
        elif c_type.item.kind == "primitive" and not np.iterable(value):
            value = [value] * c_type.length
        items = [self.to_c(item, c_type.item) for item in value]
        if len(items) > c_type.length:
            raise Error(lib.PLAIT_E_LIMIT, f"{len(items)} items, but the limit is {c_type.length}")
        if c_type.item.kind == "primitive" and 0 < len(items) < c_type.length:
            raise Error(lib.PLAIT_E_LENGTH, f"{len(items)} numbers, but {c_type.length} are needed")
        return items

    def pointer_to_c(self, value: Any, c_type: Any) -> Any:
        if c_type is ADDRESS:  # the only address that Python gives is a stream's
            return ffi.cast(ADDRESS, operator.index(value) or LEGACY_STREAM)
        if c_type is STRING:
            return self.new("char[]", encode(value))
        if c_type.item.kind == "primitive" and isinstance(value, np.ndarray):
            if value.dtype.name == NUMPY_NAMES.get(c_type.item.cname) and value.flags.c_contiguous:
                self.memory.append(value)
                return ffi.cast(c_type, value.ctypes.data)
            value = value.ravel().tolist()
        items = [value] if isinstance(value, Struct) else list(value)
        items = [self.to_c(item, c_type.item) for item in items]
        return self.new(ffi.getctype(c_type.item, "[]"), items) if items else ffi.NULL

    def function_to_c(self, function: Callable[..., Any], c_type: Any) -> Any:
        """The callable gets every argument but the context. Returning None means "go on"."""
        if not callable(function):
            raise TypeError(f"expected a callable, not {type(function).__name__}")

        def run(*arguments: Any) -> Any:
            pairs = zip(arguments, c_type.args, strict=True)
            result = function(*(Frame().from_c(a, t) for a, t in pairs if t is not ADDRESS))
            if c_type.result.kind == "primitive":
                return Frame().to_c(True if result is None else result, c_type.result)
            return 0 if c_type.result is STATUS else None

        self.callbacks.append(callback(c_type, run))
        return self.callbacks[-1]

    def from_c(self, value: Any, c_type: Any) -> Any:
        if c_type.kind in ("primitive", "void"):
            return value
        if c_type is SHAPE:
            return tuple(value.dims[0 : value.rank])
        if c_type.kind == "array":
            items = tuple(self.from_c(item, c_type.item) for item in value)
            return settings_from_c(items) if c_type.item is SETTING else items
        if c_type.kind in ("pointer", "function") and not value:
            return None
        if c_type is STRING:
            return ffi.string(value).decode(errors="surrogateescape")
        if c_type.kind == "pointer" and c_type.item in CLASSES:
            return self.from_c(value[0], c_type.item)
        kind = CLASSES.get(c_type)
        if kind is None:
            return value
        if issubclass(kind, Handle):
            handle = kind.__new__(kind)
            handle._own(value, self.arguments)
            self.handles.append(handle)
            return handle
        if issubclass(kind, Value):
            owners = [handle for handle in self.handles if handle._pointer == value.graph]
            none = not owners or (c_type is TENSOR and not value.id)
            return None if none else kind(owners[0], value.id)
        if c_type.kind == "enum":
            return kind(value)
        return self.struct_from_c(value, c_type, kind)

    def struct_from_c(self, value: Any, c_type: Any, kind: Any) -> Any:
        members: dict[str, Any] = {}
        previous = ""
        for name, field in c_type.fields:
            members[attribute(name)] = self.from_c(getattr(value, name), field.type)
            if name.endswith("_count") and isinstance(members.get(previous), tuple):
                members[previous] = members[previous][: members[name]]
            previous = attribute(name)
        return kind(**{field.name: members[field.name] for field in fields(kind)})

    def room_for(self, out: Out, pointer: Any) -> Any:
        if out.count is None:
            return self.new(pointer, size_of(pointer.item) or None)
        return self.new(ffi.getctype(pointer.item, "[]"), out.count)

    def written(self, out: Out, room: Any, pointer: Any) -> Any:
        if out.count is None:
            return self.from_c(room[0], pointer.item)
        return [self.from_c(item, pointer.item) for item in room]

    def graph_status(self) -> int:
        graphs = [h._pointer for h in self.handles if ffi.typeof(h._pointer) is GRAPH]
        return next(filter(None, map(lib.plait_graph_status, graphs)), 0)


def number(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def settings_to_c(settings: Mapping[str, float | str]) -> list[Struct]:
    return [
        CLASSES[SETTING](name=name, **{"choice" if isinstance(value, str) else "value": value})
        for name, value in settings.items()
    ]


def settings_from_c(settings: Sequence[Any]) -> dict[str, float | str]:
    return {
        s.name: s.choice or (int(s.value) if s.value.is_integer() else s.value)
        for s in settings
        if s.name
    }


def size_of(c_type: Any) -> dict[str, Any]:
    sized = c_type.kind == "struct" and c_type.fields[0][0] == "size"
    return {"size": ffi.sizeof(c_type)} if sized else {}


def encode(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise Error(lib.PLAIT_E_ARGUMENT, f"{text!r} holds a null character")
    return encoded


def shape_to_c(value: Any) -> tuple[int, list[int]]:
    if value is None:
        return (-1, [])  # PLAIT_ALL_AXES
    dims = [operator.index(size) for size in (value if np.iterable(value) else [value])]
    limit = dict(SHAPE.fields)["dims"].type.length
    if len(dims) > limit:
        raise Error(lib.PLAIT_E_LIMIT, f"the rank is {len(dims)}, but must be at most {limit}")
    return (len(dims), dims)


def with_scalars(arguments: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """A number in place of a tensor becomes a scalar of the type of the last tensor."""
    pairs = [(a, t is TENSOR) for a, t in zip(arguments, types, strict=True)]
    tensors = [a for a, wanted in pairs if wanted and isinstance(a, CLASSES[TENSOR])]
    return [
        tensors[-1]._scalar(number(a))
        if wanted and tensors and isinstance(a, int | float | np.number)
        else a
        for a, wanted in pairs
    ]


def call(name: str, /, *arguments: Any) -> Any:
    """Calls the C function `name`, raising Error if it fails or leaves an error on a graph.

    Gives its result and whatever it wrote to an Out. cffi values pass through as they are.
    """
    function = getattr(lib, name)
    signature, frame = ffi.typeof(function), Frame(arguments)
    if len(arguments) != len(signature.args):
        raise TypeError(f"{name} takes {len(signature.args)} arguments, not {len(arguments)}")
    given = list(zip(with_scalars(arguments, signature.args), signature.args, strict=True))
    converted = [frame.room_for(a, t) if isinstance(a, Out) else frame.to_c(a, t) for a, t in given]
    if name in PRECONDITIONS:
        PRECONDITIONS[name](*arguments)
    with ExitStack() as claims:
        for claim in sorted({handle._claim for handle in frame.handles}, key=id):
            claims.enter_context(claim)
        result = function(*converted)
        try:
            check(result if signature.result is STATUS else frame.graph_status())
            reports = signature.result is STATUS or signature.result.kind == "void"
            results = [] if reports else [frame.from_c(result, signature.result)]
            for (argument, c_type), room in zip(given, converted, strict=True):
                if isinstance(argument, Out):
                    results.append(frame.written(argument, room, c_type))
        finally:
            if frame.handles:  # the object that was made, or else the one that was changed
                frame.handles[-1]._kept.extend(frame.callbacks)
    return results[0] if len(results) == 1 else tuple(results) or None
