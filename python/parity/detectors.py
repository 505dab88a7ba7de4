"""The feature pyramid, RetinaNet and the mask head, beside torchvision."""

from collections import OrderedDict
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.retinanet import RetinaNet
from torchvision.models.detection.roi_heads import maskrcnn_loss
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

import plait
from rows import Op, Same
from transformer import layer

rng = np.random.default_rng(0)
CLASSES, SIZE = 3, (45, 60)
STAGES = [(2, 3, 11, 14), (2, 5, 6, 7), (2, 4, 3, 4)]
LEVELS = [(3, 4, 6, 8), (3, 4, 3, 4), (3, 4, 2, 2)]
ANCHORS = {"anchor_size": 10, "scales": 2}
ANCHOR_SIZES = ((10, 14), (20, 28), (40, 56))


def random_boxes(*shape: int) -> np.ndarray:
    """In 64ths of a pixel: integers are the same in f32, and are not asked for a gradient."""
    corners = rng.integers(-3 * 64, 35 * 64, (*shape, 2))
    return np.concatenate([corners, corners + rng.integers(3 * 64, 30 * 64, (*shape, 2))], -1)


def in_pixels(boxes: plait.Tensor, like: plait.Tensor) -> plait.Tensor:
    return boxes.cast(like.dtype) / 64


def joined(tensors: Any) -> Any:
    """Everything in one row."""
    if isinstance(tensors[0], torch.Tensor):
        return torch.cat([x.flatten() for x in tensors])
    return reduce(lambda a, b: a.concat(b, 0), [x.reshape(-1) for x in tensors])


# ---- The pyramid ----


def fpn(name: str, channels: int, extra: Any = None, **options: Any) -> Op:
    return layer(
        name,
        STAGES,
        lambda s, *stages: joined(s.fpn(stages, channels=channels, **options).levels),
        FeaturePyramidNetwork([shape[1] for shape in STAGES], channels, extra),
        lambda net, *stages: joined(list(net(OrderedDict(enumerate(stages))).values())),
    )


# ---- RetinaNet ----


def retinanet(box_loss: str = "l1", **options: Any) -> RetinaNet:
    backbone = nn.Identity()
    backbone.out_channels = LEVELS[0][1]
    anchors = AnchorGenerator(ANCHOR_SIZES, ((0.5, 1.0, 2.0),) * len(LEVELS))
    net = RetinaNet(backbone, CLASSES, anchor_generator=anchors, **options)
    net.head.regression_head._loss_type = box_loss
    return net


def their_predictions(net: RetinaNet, levels: Any) -> tuple[Any, Any]:
    count = len(levels[0])
    images = ImageList(torch.zeros(count, 1, *SIZE), [SIZE] * count)
    return net.head(levels), net.anchor_generator(images, levels)


def our_predictions(scope: plait.Scope, levels: Any) -> plait.RetinaPredictions:
    images = levels[0].like(0).broadcast((levels[0].shape[0], 1, *SIZE))
    return (scope / "head").retina(images, levels, CLASSES, **ANCHORS)


def head() -> Op:
    def ours(scope: plait.Scope, *levels: plait.Tensor) -> plait.Tensor:
        p = our_predictions(scope, levels)
        return joined([p.logits, p.offsets, p.anchors / 64])

    def theirs(net: RetinaNet, *levels: torch.Tensor) -> torch.Tensor:
        outputs, anchors = their_predictions(net, levels)
        return joined([outputs["cls_logits"], outputs["bbox_regression"], anchors[0] / 64])

    return layer("detector, retina", LEVELS, ours, retinanet(), theirs)


def loss(name: str, present: Any, box_loss: str = "l1", **options: Any) -> Op:
    def ours(scope: plait.Scope, boxes: Any, classes: Any, kept: Any, *levels: Any) -> plait.Tensor:
        p = our_predictions(scope, levels)
        return plait.retina_loss(
            p, in_pixels(boxes, p.logits), classes, kept.cast("bool"), **options
        )

    def theirs(net: RetinaNet, boxes: Any, classes: Any, kept: Any, *levels: Any) -> torch.Tensor:
        truth = zip(boxes.double() / 64, classes, kept.bool(), strict=True)
        targets = [{"boxes": b[k], "labels": c[k]} for b, c, k in truth]
        return sum(net.compute_loss(targets, *their_predictions(net, levels)).values())

    inputs = [random_boxes(3, 5), rng.integers(CLASSES, size=(3, 5)), np.array(present), *LEVELS]
    return layer(name, inputs, ours, retinanet(box_loss), theirs)


def detections(floor: float, candidates: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each: its box, its score, and its class plus 1. The padding is zeros."""
    net = retinanet(score_thresh=floor, topk_candidates=candidates, detections_per_img=most)
    anchors = their_predictions(net, [torch.zeros(shape) for shape in LEVELS])[1]
    counts = [6 * shape[2] * shape[3] for shape in LEVELS]
    logits, offsets = torch.randn(3, sum(counts), CLASSES + 4).double().split([CLASSES, 4], 2)
    found = net.postprocess_detections(
        {"cls_logits": logits.split(counts, 1), "bbox_regression": offsets.split(counts, 1)},
        [a.double().split(counts) for a in anchors],
        [SIZE] * len(anchors),
    )
    rows = [torch.column_stack([f["boxes"], f["scores"], f["labels"] + 1]) for f in found]
    theirs = torch.stack([F.pad(r, (0, 0, 0, most - len(r))) for r in rows])

    graph, arrays = plait.Graph(), {"logits": logits.numpy(), "offsets": offsets.numpy()}
    levels = [graph.scalar("f64", 0).broadcast(shape) for shape in LEVELS]
    given = {name: graph.input(name, "f64", x.shape) for name, x in arrays.items()}
    p = replace(our_predictions(graph.scope_root(), levels), **given)
    kept = plait.retina_detections(p, most, floor=floor, candidates=candidates)
    for name, x in vars(kept).items():
        x.output(name)
    plan = graph.compile(plait.Store(), device="reference")
    plan.step(**{name: x.copy() for name, x in arrays.items()})
    return np.dstack([plan["boxes"], plan["scores"], plan["classes"] + 1]), theirs.numpy()


# ---- Masks ----

REGIONS, MASK_LOGITS = random_boxes(2, 4), (2, 4, CLASSES, 6, 6)
MASKS = (rng.random((2, 3, 9, 12)) < 0.5).repeat(5, 2).repeat(5, 3).astype(np.uint8)


def mask_head() -> nn.Module:
    parts = OrderedDict(
        mask_head=MaskRCNNHeads(3, [5] * 4, 1), mask_predictor=MaskRCNNPredictor(5, 5, CLASSES)
    )
    return nn.Sequential(parts)


def our_mask_loss(logits: Any, regions: Any, matches: Any, masks: Any, classes: Any) -> Any:
    boxes = in_pixels(regions, logits)
    targets = plait.roi_mask_targets(boxes, matches, masks, classes, height=6, width=6)
    return plait.roi_mask_loss(logits, targets)


def their_mask_loss(logits: Any, regions: Any, matches: Any, masks: Any, classes: Any) -> Any:
    positive = matches >= 0
    boxes = [r[p].double() / 64 for r, p in zip(regions, positive, strict=True)]
    objects = [m[p] for m, p in zip(matches, positive, strict=True)]
    return maskrcnn_loss(logits[positive], boxes, list(masks), list(classes), objects)


def their_paste(logits: Any, regions: Any, classes: Any) -> torch.Tensor:
    """torchvision rounds the boxes to whole pixels, so this samples the masks itself."""
    masks = logits.take_along_dim(classes[..., None, None, None], 2).flatten(0, 1).sigmoid()
    start, end = (regions.double() / 64).view(-1, 1, 1, 4).split(2, -1)
    y, x = torch.meshgrid(*(torch.arange(side) + 0.5 for side in SIZE), indexing="ij")
    grid = (torch.stack([x, y], -1) - start) / (end - start) * 2 - 1
    return F.grid_sample(masks, grid, align_corners=False).view(*classes.shape, *SIZE)


SOME = [[1, 1, 1, 1, 1], [0, 0, 0, 0, 0], [0, 1, 0, 1, 1]]

# fmt: off
ROWS = [
    fpn("detector, fpn", 6),
    fpn("detector, fpn, extra levels", 4, LastLevelP6P7(4, 4), extra_levels=2),
    fpn("detector, fpn, from the stage", 6, LastLevelP6P7(4, 6), extra_levels=2,
        extra_from_stage=True),
    head(),
    loss("detector, retina_loss", SOME),
    loss("detector, retina_loss, no boxes", np.zeros((3, 5), np.int64)),
    loss("detector, retina_loss, GIoU", SOME, "giou", l1_weight=0, giou_weight=1),
    Same("detector, detections", lambda: detections(0.05, 1000, 300)),
    Same("detector, detections, limited", lambda: detections(0.8, 30, 80)),
    layer("detector, roi_mask", [(2, 3, 3, 4, 5)],
          lambda s, x: s.roi_mask(x, CLASSES, channels=5),
          mask_head(), lambda net, x: net(x.flatten(0, 1)).unflatten(0, x.shape[:2])),
    Op("detector, roi_mask_loss",
       [MASK_LOGITS, REGIONS, np.array([[2, -1, 0, 2], [-2, 1, 0, -1]]), MASKS,
        np.array([[1, 0, 2], [2, 0, 1]])],
       our_mask_loss, their_mask_loss, device="reference"),
    Op("detector, roi_mask_paste", [(2, 4, CLASSES, 5, 7), REGIONS, rng.integers(3, size=(2, 4))],
       lambda x, r, c: plait.roi_mask_paste(x, in_pixels(r, x), c, *SIZE), their_paste,
       device="reference"),
]
# fmt: on
