"""The tokenizer, and the calls that take texts."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import numpy.typing as npt

from ._api import TOKENIZER, CompileOptions, Recipe, Status, recipe_defaults
from ._arrays import NDArray
from ._call import call
from ._core import Error, Handle, Struct, check, ffi, lib
from ._evaluation import image_source
from ._plan import Store


def read_merges(path: str | PathLike[str]) -> bytes:
    data = Path(path).read_bytes()
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise Error(Status.FORMAT, f"{path}: {error}") from None


class Tokenizer(Handle, c_type="plait_tokenizer *"):
    """CLIP's. `merges` is the path of their file, which may be gzipped; None for plain bytes.

    `vocabulary` is the most ids. Threads may share a tokenizer.
    """

    _free = lib.plait_tokenizer_free

    def __init__(
        self, merges: str | PathLike[str] | None = None, vocabulary: int = TOKENIZER.vocabulary
    ) -> None:
        options, made = ffi.new("plait_tokenizer_options *"), ffi.new("plait_tokenizer **")
        options.size, options.vocabulary = ffi.sizeof(options[0]), vocabulary
        if merges is not None:
            text = ffi.new("char[]", read_merges(merges))
            options.merges, options.merges_bytes = text, len(text) - 1
        check(lib.plait_tokenizer_new(options, made))
        self._own(made[0])

    @property
    def vocabulary(self) -> int:
        return int(lib.plait_tokenizer_vocabulary(self._pointer))

    def __call__(self, texts: str | Iterable[str], context: int = 77) -> NDArray:
        """The ids, int32 [count, context]. A single string gives one row."""
        texts = [texts] if isinstance(texts, str) else list(texts)
        ids = np.empty((len(texts), max(context, 0)), np.int32)
        for text, row in zip(texts, ids, strict=True):
            # Through UTF-16, a pair of surrogates is joined and a lone one becomes U+FFFD.
            data = str.encode(text, "utf-16", "surrogatepass").decode("utf-16", "replace").encode()
            room = ffi.from_buffer("int32_t[]", row)
            check(lib.plait_tokenize(self._pointer, data, len(data), room, context, ffi.NULL))
        return ids


@dataclass
class Texts(Struct, c_type="plait_texts"):
    count: int = 0
    tokens: NDArray | None = None
    labels: NDArray | None = None


def integers(name: str, values: npt.ArrayLike) -> NDArray:
    array: NDArray = np.ascontiguousarray(values, np.int32)
    if not np.array_equal(array, values):
        raise Error(Status.PRECISION, f"the {name} must be integers of 32 bits")
    return array


def texts_of(recipe: Recipe, tokens: npt.ArrayLike, labels: npt.ArrayLike | None = None) -> Texts:
    ids = integers("tokens", tokens)
    usual = recipe_defaults(recipe.method, None, height=recipe.height, width=recipe.width)
    context = {**usual.settings, **recipe.settings}.get("context")  # C refuses a method without
    if ids.ndim != 2 or context not in (None, ids.shape[1]):
        raise Error(Status.SHAPE, f"tokens are {list(ids.shape)}, but must be [count, {context}]")
    classes = None if labels is None else integers("labels", labels)
    if classes is not None and classes.shape != (len(ids),):
        raise Error(Status.SHAPE, f"labels are {list(classes.shape)}, not [{len(ids)}]")
    return Texts(len(ids), ids, classes)


def joint_rows(recipe: Recipe, count: int) -> NDArray:
    return np.empty((count, max(recipe.projection, 0)), np.float32)


def recipe_project_images(
    recipe: Recipe,
    store: Store,
    images: npt.ArrayLike,
    *,
    compile: CompileOptions | None = None,
    sizes: npt.ArrayLike | None = None,
) -> NDArray:
    """A row of length 1 in the joint space for each of `images` (uint8 [count, C, H, W])."""
    source = image_source(recipe, images, sizes)
    rows = joint_rows(recipe, source.count)
    call("plait_recipe_project_images", recipe, store, source, compile, rows)
    return rows


def recipe_project_texts(
    recipe: Recipe, store: Store, tokens: npt.ArrayLike, *, compile: CompileOptions | None = None
) -> NDArray:
    """A row of length 1 in the joint space for each row of `tokens`."""
    texts = texts_of(recipe, tokens)
    rows = joint_rows(recipe, texts.count)
    call("plait_recipe_project_texts", recipe, store, texts, compile, rows)
    return rows


def recipe_zero_shot(
    recipe: Recipe,
    store: Store,
    images: npt.ArrayLike,
    prompts: npt.ArrayLike,
    labels: npt.ArrayLike | None = None,
    *,
    compile: CompileOptions | None = None,
    sizes: npt.ArrayLike | None = None,
) -> NDArray:
    """Each image's class. `prompts` are tokens, and `labels` their classes, or else one each."""
    source, texts = image_source(recipe, images, sizes), texts_of(recipe, prompts, labels)
    classes = np.empty(source.count, np.int32)
    call("plait_recipe_zero_shot", recipe, store, source, texts, compile, classes)
    return classes
