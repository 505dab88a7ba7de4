"""The library, its errors, and the kinds of object that stand for C's."""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NoReturn, SupportsIndex

from ._ffi import ffi as ffi

lib: Any = ffi.dlopen(str(Path(__file__).with_name("libplait.so")))

CLASSES: dict[Any, Any] = {}  # by C type
STATUS, GRAPH = ffi.typeof("plait_status"), ffi.typeof("plait_graph *")

# ---- Errors ----


class Error(Exception):
    """A failure in the library. `status` is a member of Status."""

    def __init__(self, status: SupportsIndex, message: str) -> None:
        super().__init__(status, message)
        self.status: Any = CLASSES[STATUS](status)

    def __str__(self) -> str:
        return f"{self.status.name}: {self.args[1]}"


class Raised(threading.local):
    """The exception of a callback, kept while the C call that ran it unwinds."""

    exception: BaseException | None = None


raised = Raised()


def check(status: int) -> None:
    exception, raised.exception = raised.exception, None
    if exception is not None:
        raise exception
    if status:
        raise Error(status, ffi.string(lib.plait_last_error()).decode(errors="replace"))


def callback(c_type: Any, function: Callable[..., Any]) -> Any:
    """A C function that fails if `function` raises. The call that ran it then raises the same."""
    pointer = ffi.typeof(c_type) if isinstance(c_type, str) else c_type

    def on_error(kind: type, exception: BaseException, traceback: Any) -> int | None:
        if raised.exception is None:
            raised.exception = exception.with_traceback(traceback)
        if pointer.result is not STATUS:
            return None
        name = ffi.new("char[]", kind.__name__.encode())
        return int(lib.plait_fail(lib.PLAIT_E_ARGUMENT, b"a callback raised %s", name))

    return ffi.callback(pointer, function, onerror=on_error)


# ---- The kinds of object ----


class Mirror:
    """A class that stands for a C type."""

    def __init_subclass__(cls, c_type: str | None = None) -> None:
        if c_type:
            CLASSES[ffi.typeof(c_type)] = cls


class Enum(Mirror, enum.Enum):
    """Wherever a member is wanted, its name in lower case will do."""

    def __index__(self) -> int:
        return int(self.value)

    def __repr__(self) -> str:
        return str(self)

    @classmethod
    def _missing_(cls, value: object) -> Any:
        if isinstance(value, str) and value.upper() in cls.__members__:
            return cls[value.upper()]
        names = ", ".join(name.lower() for name in cls.__members__)
        raise Error(
            lib.PLAIT_E_ARGUMENT, f"{cls.__name__} is {value!r}, but must be one of {names}"
        )


class Struct(Mirror):
    """Its attributes are copied into a C struct for each call."""

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(type(self), name) and name not in getattr(self, "__dataclass_fields__", ()):
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        super().__setattr__(name, value)


class Claim:
    """Calls release the GIL, but C wants one thread at a time, and no call from a callback."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.busy = False

    def __enter__(self) -> None:
        self.lock.acquire()
        if self.busy:
            self.lock.release()
            raise Error(lib.PLAIT_E_ARGUMENT, "a callback cannot use what its caller is using")
        self.busy = True

    def __exit__(self, *exception: object) -> None:
        self.busy = False
        self.lock.release()


class Handle(Mirror):
    """Owns a C object, and frees it when nothing refers to it."""

    _free: ClassVar[Any]
    _pointer: Any = None
    _claim: Claim
    _kept: list[Any]  # callbacks that the C object may call

    def _own(self, pointer: Any, arguments: Sequence[Any] = ()) -> None:
        """Takes over what a call made. It shares a store's claim, and may use any callback."""
        sources = [argument for argument in arguments if isinstance(argument, Handle)]
        shared = [source._claim for source in sources if ffi.typeof(source._pointer) is not GRAPH]
        self._claim = shared[0] if shared else Claim()
        self._kept = [source._kept for source in sources]
        self._null = ffi.cast(ffi.typeof(pointer), 0)
        self._pointer = pointer

    def __del__(self) -> None:
        # A finalizer in the same cycle may still use this object, and C refuses a null handle.
        if self._pointer:
            with self._claim.lock:
                pointer, self._pointer = self._pointer, self._null
                self._free(pointer)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


class Value(Mirror):
    """A tensor or a scope. It keeps its graph alive."""

    def __init__(self, graph: Any, number: int) -> None:
        self._graph, self._id = graph, number
