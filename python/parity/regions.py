"""RoI Align, beside torchvision's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torchvision.ops import MultiScaleRoIAlign, roi_align

import plait
from rows import Measure, Op, relative


def random_boxes(count: int, side: float, overhang: float, seed: int = 0) -> np.ndarray:
    """[2, count, 4], from slivers to boxes wider than the image, exact in f32."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(-overhang, side + overhang, (2, count, 2))
    halves = (side / 2 + overhang) * rng.uniform(0.05, 1, (2, count, 2)) ** 2
    return np.concatenate([centres - halves, centres + halves], -1).astype(np.float32)


def ours(maps: plait.Tensor, boxes: plait.Tensor, **options: Any) -> plait.Tensor:
    return plait.roi_align(maps, boxes, height=3, width=4, **options)


def theirs(maps: Any, boxes: Any, scale: float = 1, samples: int = 2, aligned: bool = False) -> Any:
    bins = roi_align(maps, list(boxes.detach()), (3, 4), scale, samples, aligned)
    return bins.unflatten(0, boxes.shape[:2])


def single(name: str, side: float, **options: Any) -> Op:
    inputs = [(2, 5, 9, 11), random_boxes(40, side, side / 3)]
    return Op(f"roi_align {name}", inputs, partial(ours, **options), partial(theirs, **options))


def pyramid(samples: int) -> Op:
    def our_pyramid(boxes: plait.Tensor, *levels: plait.Tensor) -> plait.Tensor:
        options = {"scale": 1 / 4, "samples": samples, "canonical_side": 56}
        return plait.pyramid_roi_align(levels, boxes, height=2, width=2, **options)

    def their_pyramid(boxes: Any, *levels: Any) -> Any:
        pool = MultiScaleRoIAlign(list("abcd"), 2, samples, canonical_scale=56)
        bins = pool(dict(zip("abcd", levels, strict=True)), list(boxes.detach()), [(128, 128)] * 2)
        return bins.unflatten(0, boxes.shape[:2])

    boxes = random_boxes(40, 128, 30)
    boxes[0, :4] = [[8, 8, 8 + side, 8 + side] for side in (28, 56, 112, 55.9)]  # on the borders
    levels = [(2, 3, side, side) for side in (32, 16, 8, 4)]
    return Op(f"roi_align pyramid, {samples} samples", [boxes, *levels], our_pyramid, their_pyramid)


@dataclass
class Close:
    """In f32 on both sides, with every element within 1e-6, and the gradient within that too."""

    name: str
    options: dict[str, Any]

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        maps, boxes = torch.rand(2, 3, 6, 7, requires_grad=True), random_boxes(200, 7, 3)
        expected = theirs(maps, torch.from_numpy(boxes), **self.options)
        (gradient,) = torch.autograd.grad(expected.sum(), maps)
        graph = plait.Graph()
        given = graph.input("maps", "f32", maps.shape)
        bins = ours(given, graph.input("boxes", "f32", boxes.shape), **self.options)
        bins.output("bins")
        bins.grad([given])[0].output("gradient")
        plan = graph.compile(plait.Store(), device="cpu")
        plan.step(maps=maps.detach().numpy(), boxes=boxes)
        yield Measure("worst element", np.abs(plan["bins"] - expected.detach().numpy()).max(), 1e-6)
        yield Measure("gradient", relative(plan["gradient"], gradient), 1e-6)


ROWS = [
    single("default", 10),
    single("aligned, 3 samples", 40, scale=1 / 4, samples=3, aligned=True),
    single("adaptive", 20, scale=1 / 2, samples=0),
    single("adaptive, aligned", 14, samples=0, aligned=True),
    pyramid(2),
    pyramid(0),
    Close("roi_align to 1e-6", {}),
    Close("roi_align to 1e-6, adaptive", {"samples": 0, "aligned": True}),
]
