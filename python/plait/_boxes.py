"""Scoring detections."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from ._api import Status
from ._arrays import NDArray
from ._call import Out, call
from ._core import Error, Struct


@dataclass(kw_only=True)
class Objects:
    """Each field is [images, slots], and the boxes [images, slots, 4]. Padding has the class -1."""

    classes: npt.ArrayLike
    boxes: npt.ArrayLike | None = None
    scores: npt.ArrayLike | None = None
    crowds: npt.ArrayLike | None = None


@dataclass
class CheckedObjects(Struct, c_type="plait_objects"):
    boxes: NDArray | None
    classes: NDArray
    scores: NDArray | None
    crowds: NDArray | None
    images: int
    slots: int


@dataclass
class AveragePrecisionOptions(Struct, c_type="plait_average_precision_options"):
    iou: float
    overlaps: NDArray | None
    only_class: int


def shaped(name: str, x: npt.ArrayLike | None, dtype: Any, *shape: int) -> NDArray | None:
    array = None if x is None else np.ascontiguousarray(x, dtype)
    if array is not None and array.shape != shape:
        raise Error(Status.SHAPE, f"{name} are {list(array.shape)}, not {list(shape)}")
    return array


def checked(given: Objects) -> CheckedObjects:
    classes = np.ascontiguousarray(given.classes, np.int32)
    if classes.ndim != 2:
        raise Error(Status.SHAPE, f"classes are {list(classes.shape)}, not [images, slots]")
    if not np.array_equal(classes, given.classes):
        raise Error(Status.CLASSES, "the classes must be integers of 32 bits")
    return CheckedObjects(
        shaped("boxes", given.boxes, np.float32, *classes.shape, 4),
        classes,
        shaped("scores", given.scores, np.float32, *classes.shape),
        shaped("crowds", given.crowds, np.uint8, *classes.shape),
        *classes.shape,
    )


def average_precision(
    found: Objects,
    truth: Objects,
    *,
    iou: float = 0.5,
    overlaps: npt.ArrayLike | None = None,
    only_class: int = -1,
) -> float:
    """COCO's average precision at one threshold. Calls plait_average_precision."""
    a, b = checked(found), checked(truth)
    table = shaped("overlaps", overlaps, np.float32, a.images, a.slots, b.slots)
    options = AveragePrecisionOptions(iou, table, only_class)
    precision: float = call("plait_average_precision", a, b, options, Out())
    return precision
