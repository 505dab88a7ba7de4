"""The calls that take whole data sets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from ._api import CompileOptions, KmeansOptions, Recipe, Status, WhitenOptions, recipe_width
from ._arrays import NDArray
from ._call import call
from ._core import Error, Struct, ffi
from ._plan import Store


class Labelled(Struct, c_type="plait_labelled"):
    """Features [count, width] and, for knn() and the probes, their labels [count]."""

    features: NDArray = np.empty((0, 0), np.float32)
    labels: NDArray = np.empty(0, np.int32)

    def __init__(self, features: npt.ArrayLike, labels: npt.ArrayLike | None = None) -> None:
        self.features = np.ascontiguousarray(features, np.float32)
        labels = np.zeros(len(self.features), np.int32) if labels is None else labels
        self.labels = np.ascontiguousarray(labels, np.int32)
        if not np.array_equal(self.labels, labels):
            raise Error(Status.CLASSES, "the labels must be integers of 32 bits")

    @property
    def count(self) -> int:
        if self.features.ndim != 2 or self.labels.shape != self.features.shape[:1]:
            shapes = f"features are {list(self.features.shape)}, labels {list(self.labels.shape)}"
            raise Error(Status.SHAPE, f"{shapes}, but must be [count, width] and [count]")
        return len(self.features)

    @property
    def width(self) -> int:
        return self.features.shape[-1]


@dataclass
class ImageSource(Struct, c_type="plait_image_source"):
    """Images [count, C, H, W] and, if the recipe has mixed_sizes, their sizes [count, 2]."""

    count: int = 0
    pixels: NDArray | None = None
    sizes: NDArray | None = None


def checked_points(points: npt.ArrayLike) -> NDArray:
    array = np.ascontiguousarray(points, np.float32)
    if array.ndim != 2:
        raise Error(Status.SHAPE, f"points are {list(array.shape)}, but must be [count, width]")
    return array


def kmeans(
    points: npt.ArrayLike, clusters: int, *, start: npt.ArrayLike | None = None, **options: Any
) -> tuple[NDArray, NDArray]:
    """Centres [clusters, width], and each point's nearest. The options are KmeansOptions'."""
    array, first = checked_points(points), None if start is None else checked_points(start)
    count, width = array.shape
    if first is not None and first.shape != (clusters, width):
        raise Error(Status.SHAPE, f"start is {list(first.shape)}, not {[clusters, width]}")
    # C refuses a size that this clamps.
    centres: NDArray = np.empty((max(0, min(clusters, count)), width), np.float32)
    centres = centres if first is None else first.copy()
    labels, given = np.empty(count, np.int32), KmeansOptions(resume=first is not None, **options)
    call("plait_kmeans", array, count, width, clusters, given, centres, labels)
    return centres, labels


def whiten(points: npt.ArrayLike, components: int, **options: Any) -> NDArray:
    """Coordinates along the principal axes, of variance 1. The options are WhitenOptions'."""
    array = checked_points(points)
    count, width = array.shape
    # C refuses a size that this clamps.
    whitened = np.empty((count, max(0, min(components, width))), np.float32)
    call("plait_whiten", array, count, width, components, WhitenOptions(**options), whitened)
    return whitened


def image_source(recipe: Recipe, images: npt.ArrayLike, sizes: npt.ArrayLike | None) -> ImageSource:
    array = np.ascontiguousarray(images)
    shape = [recipe.channels, recipe.height, recipe.width]
    if array.dtype != np.uint8:
        raise Error(Status.PRECISION, f"images are {array.dtype}, but must be uint8")
    if list(array.shape[1:]) != shape:
        raise Error(Status.SHAPE, f"an image is {list(array.shape[1:])}, not {shape}")
    sides = None if sizes is None else np.ascontiguousarray(sizes, np.int32)
    if sides is not None and sides.shape != (len(array), 2):
        raise Error(Status.SHAPE, f"sizes are {list(sides.shape)}, not {[len(array), 2]}")
    return ImageSource(count=len(array), pixels=array, sizes=sides)


def recipe_calibrate(
    recipe: Recipe,
    store: Store,
    images: npt.ArrayLike,
    *,
    compile: CompileOptions | None = None,
    sizes: npt.ArrayLike | None = None,
) -> None:
    """Replaces the encoder's running statistics by their mean over clean batches of `images`."""
    call("plait_recipe_calibrate", recipe, store, image_source(recipe, images, sizes), compile)


def recipe_start_epoch(
    recipe: Recipe,
    store: Store,
    images: npt.ArrayLike,
    epoch: int,
    order: npt.ArrayLike,
    *,
    compile: CompileOptions | None = None,
    sizes: npt.ArrayLike | None = None,
) -> NDArray:
    """Call it before each epoch with all the images. Gives `order`, or the method's own order."""
    source, positions = image_source(recipe, images, sizes), np.array(order, np.int64)
    if positions.shape != (source.count,):
        raise Error(Status.LENGTH, f"the order is {list(positions.shape)}, not [{source.count}]")
    room = ffi.from_buffer("int64_t[]", positions)
    call("plait_recipe_start_epoch", recipe, store, source, epoch, compile, room)
    return positions


def recipe_classify(
    recipe: Recipe,
    store: Store,
    images: npt.ArrayLike,
    *,
    compile: CompileOptions | None = None,
    sizes: npt.ArrayLike | None = None,
) -> NDArray:
    """The likeliest class of each of `images` (uint8 [count, C, H, W])."""
    source = image_source(recipe, images, sizes)
    classes = np.empty(source.count, np.int32)
    room = ffi.from_buffer("int32_t[]", classes)
    call("plait_recipe_classify", recipe, store, source, compile, room)
    return classes


def recipe_embed(
    recipe: Recipe,
    store: Store,
    images: npt.ArrayLike,
    *,
    compile: CompileOptions | None = None,
    sizes: npt.ArrayLike | None = None,
) -> NDArray:
    """The encoder's features, a row for each of `images` (uint8 [count, C, H, W])."""
    source = image_source(recipe, images, sizes)
    features = np.empty((source.count, recipe_width(recipe)), np.float32)
    call("plait_recipe_embed", recipe, store, source, compile, ffi.from_buffer("float[]", features))
    return features
