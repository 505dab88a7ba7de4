"""The parts of detection without weights, beside torchvision, SciPy and COCO's own scorer."""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

import plait
from rows import Measure, Op, Same

TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "bool": "bool"}


def random_boxes(seed: int, *shape: int, side: float = 100) -> np.ndarray:
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, side, (*shape, 2))
    sizes = 2 + 80 * rng.random((*shape, 2)) ** 2
    return np.concatenate([starts, starts + sizes], -1).astype(np.float32)


def run(build: Callable[..., Any], *arrays: np.ndarray, device: str = "reference") -> list[Any]:
    graph, given = plait.Graph(), {f"x{i}": x for i, x in enumerate(arrays)}
    results = build(*(graph.input(n, TYPES[x.dtype.name], x.shape) for n, x in given.items()))
    for i, y in enumerate(results):
        y.output(f"y{i}")
    plan = graph.compile(plait.Store(), device=device)
    plan.step(**given)
    return [plan[f"y{i}"] for i in range(len(results))]


@dataclass
class Decisions:
    """Whole numbers, none of which may differ."""

    name: str
    pairs: Callable[[], Iterator[tuple[Any, Any]]]  # ours, theirs

    def measures(self) -> Iterator[Measure]:
        same = [np.array_equal(ours, theirs) for ours, theirs in self.pairs()]
        assert same
        yield Measure(f"lists of {len(same)} that differ", same.count(False), 0)


# ---- Anchors ----


def anchors() -> Iterator[tuple[Any, Any]]:
    for sizes, ratios in [((32,), (0.5, 1, 2)), ((25, 40, 50), (0.5, 1, 2)), ((64, 81), (3,))]:
        maps, images = torch.zeros(1, 1, 5, 7), ImageList(torch.zeros(1, 1, 40, 84), [(40, 84)])
        options = {"sizes": sizes, "ratios": ratios, "vertical_stride": 8}
        (ours,) = run(lambda x, o=options: [plait.anchors(x, 12, **o)], maps.numpy())
        yield ours, AnchorGenerator((sizes,), (ratios,))(images, [maps])[0]


def matched_anchors() -> Iterator[tuple[Any, Any]]:
    """Whole coordinates give ties, and IoUs that lie on the thresholds in f32."""
    grid, truth = (random_boxes(0, 2000) // 8 + [0, 0, 1, 1]), random_boxes(1, 6, 9) // 8
    grid, truth = grid.astype(np.float32), (truth + [0, 0, 1, 1]).astype(np.float32)
    present = np.random.default_rng(0).random((6, 9)) < 0.7
    padded = np.where(present[..., None], truth, np.float32("nan"))
    for low, high, rescue in [(0.4, 0.5, True), (0.25, 0.9, True), (0.5, 0.5, False)]:
        match = partial(plait.match_anchors, low=low, high=high, low_quality=rescue)
        (ours,) = run(lambda *x, match=match: [match(*x)], grid, padded, present, device="cpu")
        for image, slots in enumerate(map(np.flatnonzero, present)):
            iou = ops.box_iou(torch.tensor(truth[image, slots]), torch.tensor(grid))
            theirs = Matcher(high, low, rescue)(iou).numpy()
            yield ours[image], np.where(theirs < 0, theirs, slots[theirs.clip(0)])


# ---- Matching ----


def assignments() -> tuple[Any, Any]:
    """1,000 problems, wide and tall. Half have costs from 1 to 4, and so are full of ties."""
    rng, ours, theirs = np.random.default_rng(0), [], []
    for queries, slots in [(1, 4), (7, 12), (20, 20), (30, 60), (100, 40)]:
        shape = (100, queries, slots)
        costs = np.concatenate([rng.normal(size=shape), rng.integers(1, 5, shape)])
        present = rng.random((200, slots)) < rng.uniform(0.1, 1.3, (200, 1))
        padded = np.where(present[:, None], costs, np.nan)
        found = run(lambda *x: list(vars(plait.match(*x)).values()), padded, present)
        for cost, mine, query_of, box_of in zip(costs, present, *found, strict=True):
            paired = np.flatnonzero(query_of >= 0)
            assert mine[paired].all() and len(paired) == min(queries, mine.sum())
            assert (box_of[query_of[paired]] == paired).all() and (box_of >= 0).sum() == len(paired)
            ours.append(cost[query_of[paired], paired].sum())
            theirs.append(cost[:, mine][linear_sum_assignment(cost[:, mine])].sum())
    return ours, theirs


# ---- Suppression ----


def kept_boxes() -> Iterator[tuple[Any, Any]]:
    """The second image has whole coordinates, empty boxes and tied scores."""
    rng = np.random.default_rng(0)
    for dtype, side, iou in [("f4", 300, 0.5), ("f4", 40, 0.2), ("f8", 900, 0), ("f8", 99, 1 / 3)]:
        boxes, scores = random_boxes(side, 2, 3000, side=side), rng.normal(size=(2, 3000))
        boxes[1], scores[1] = boxes[1] // 7, scores[1].round(1)
        boxes, scores = boxes.astype(dtype), scores.astype(dtype)
        classes = rng.choice(np.int32([0, 1, 256]), (2, 3000))

        def build(b: Any, s: Any, c: Any, iou: float = iou) -> list[plait.Tensor]:
            return [plait.nms(b, s, 3000, iou=iou, classes=x).indices for x in (None, c)]

        alone, by_class = run(build, boxes, scores, classes)
        for i in range(2):
            b, s, c = (torch.tensor(x[i]) for x in (boxes, scores, classes))
            yield alone[i][alone[i] >= 0], ops.nms(b, s, iou)
            # torchvision leaves the order of different classes' equal scores open.
            yield np.sort(by_class[i][by_class[i] >= 0]), ops.batched_nms(b, s, c, iou).sort()[0]


def detections() -> Iterator[tuple[Any, Any]]:
    """What RetinaNet does with a level's scores."""
    boxes = random_boxes(0, 1, 2000)
    scores = np.random.default_rng(0).permutation(20000).reshape(1, 2000, 10).astype(np.float32)
    for floor, candidates in [(5000, 300), (19900, 300)]:
        best = partial(plait.nms, most=100, floor=floor, candidates=candidates)
        ours = run(lambda *x, best=best: list(vars(best(*x)).values()), boxes, scores)
        top, places = torch.tensor(scores).flatten().topk(min(candidates, (scores > floor).sum()))
        indices, classes = places // 10, places % 10
        chosen = torch.tensor(boxes[0])[indices]
        kept = ops.batched_nms(chosen, top, classes, 0.5)[:100]
        for mine, theirs in zip(ours, (chosen, top, classes, indices), strict=True):
            yield mine[0, : len(kept)], theirs[kept]
        yield (ours[3] >= 0).sum(), len(kept)


def soft_nms(suppression: str) -> tuple[Any, Any]:
    boxes = random_boxes(0, 1, 300, side=30).astype(np.float64)
    scores = np.random.default_rng(0).random((1, 300))
    soft = partial(plait.nms, most=300, suppression=suppression, iou=0.3, floor=0.001)
    _, ours, _, indices = run(lambda *x: list(vars(soft(*x)).values()), boxes, scores)
    iou = ops.box_iou(*[torch.tensor(boxes[0])] * 2).numpy()
    decays = np.exp(-(iou**2) / 0.5) if suppression == "gaussian" else 1 - iou * (iou > 0.3)
    left, order, theirs = scores[0].copy(), [], np.zeros(300)
    while left.max() > 0.001:
        best = left.argmax()
        theirs[len(order)], left[best] = left[best], 0
        order.append(best)
        left *= decays[best]
    assert len(order) < 300 and indices[0].tolist() == order + [-1] * (300 - len(order))
    return ours[0], theirs


# ---- The focal loss ----

LOGITS = np.random.default_rng(0).normal(-2, 6, (3, 20, 7))
LOGITS[0, :, :2] = [0, 90]
LABELS = np.random.default_rng(1).integers(-2, 7, (3, 20))
SOFT = np.random.default_rng(2).uniform(-0.5, 1.5, LOGITS.shape).clip(0, 1)


def their_focal(x: Any, targets: Any, weights: Any = None, **options: float) -> Any:
    counted = torch.ones(x.shape[:-1], dtype=torch.bool)
    if not targets.is_floating_point():
        counted, targets = targets != -2, (targets[..., None] == torch.arange(7)).double()
    rows = ops.sigmoid_focal_loss(x, targets.detach(), **options).sum(-1) * counted
    if weights is not None:
        return (rows * weights.detach()).sum()
    return rows.sum() / targets.detach().sum().clamp(min=1)


def focal(name: str, targets: np.ndarray, logits: np.ndarray = LOGITS, **options: float) -> Op:
    ours, theirs = partial(plait.focal_loss, **options), partial(their_focal, **options)
    return Op(f"focal_loss {name}", [logits, targets], ours, theirs)


# ---- Average precision ----


def coco_of(objects: plait.Objects, masks: np.ndarray) -> COCO:
    o: Any = objects
    notes = [
        {
            "id": number,
            "image_id": int(at[0]),
            "category_id": int(o.classes[at]),
            "bbox": [*o.boxes[at][:2].tolist(), *(o.boxes[at][2:] - o.boxes[at][:2]).tolist()],
            "segmentation": mask.encode(np.asfortranarray(masks[at])),
            "area": 1,
            "score": 0 if o.scores is None else o.scores[at],
            "iscrowd": 0 if o.crowds is None else int(o.crowds[at]),
        }
        for number, at in enumerate(map(tuple, np.argwhere(o.classes >= 0)), 1)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i, "height": 6, "width": 6} for i in range(len(masks))],
        "categories": [{"id": i} for i in range(5)],
        "annotations": notes,
    }
    coco.createIndex()
    return coco


def average_precision(kind: str) -> tuple[Any, Any]:
    """With tied scores and overlaps, crowds of boxes, and a class that has no true object."""
    rng = np.random.default_rng(0)
    boxes, classes = random_boxes(0, 30, 6, side=30) // 2, rng.integers(-1, 4, (30, 6))
    crowds = (rng.random((30, 6)) < 0.1) & (kind == "bbox")
    truth = plait.Objects(boxes=boxes, classes=classes, crowds=crowds)
    near = np.tile(boxes, (1, 3, 1)) + rng.integers(0, 3, (30, 18, 4)) * [-1, -1, 1, 1]
    guesses = np.where(rng.random((30, 18)) < 0.8, np.tile(classes, 3), rng.integers(5, size=18))
    found = plait.Objects(boxes=near, classes=guesses, scores=rng.random((30, 18)).round(1))
    true_masks = (rng.random((30, 6, 6, 6)) < 0.5).astype(np.uint8)
    masks = np.tile(true_masks, (1, 3, 1, 1)) ^ (rng.random((30, 18, 6, 6)) < 0.15)
    a, b = masks[:, :, None], true_masks[:, None]
    overlaps = (a & b).sum((3, 4)) / (a | b).sum((3, 4)) if kind == "segm" else None

    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(coco_of(truth, true_masks), coco_of(found, masks), kind)
        scorer.params.iouThrs = thresholds = np.array([0.5, 0.6, 0.75, 0.9])
        scorer.evaluate()
        scorer.accumulate()
    each = scorer.eval["precision"][:, :, :4, 0, -1].mean(1)
    score = partial(plait.average_precision, found, truth, overlaps=overlaps)
    ours = [[score(iou=iou, only_class=c) for c in range(-1, 4)] for iou in thresholds]
    return ours, np.column_stack([each.mean(1), each])


A, B, CODER = random_boxes(0, 9, side=30), random_boxes(1, 9, side=30), BoxCoder((10, 10, 5, 5))
WEIGHTS = {"centre_weight": 10, "size_weight": 5}
OFFSETS = np.random.default_rng(0).normal(0, 15, (9, 4))  # some are past the clamp

# fmt: off
ROWS = [
    Op("box centres", [A], plait.box_centres, lambda x: ops.box_convert(x, "xyxy", "cxcywh")),
    Op("box corners", [A], plait.box_corners, lambda x: ops.box_convert(x, "cxcywh", "xyxy")),
    Op("box iou, giou", [A, B], lambda a, b: a.iou(b) + 2 * a.giou(b),
       lambda a, b: (ops.box_iou(a, b) + 2 * ops.generalized_box_iou(a, b)).diagonal()),
    Op("box pairwise iou, giou", [A, B[:5]], lambda a, b: a.pairwise_iou(b) + a.pairwise_giou(b),
       lambda a, b: ops.box_iou(a, b) + ops.generalized_box_iou(a, b)),
    Op("box encoding", [A, B], partial(plait.encode_boxes, **WEIGHTS), CODER.encode_single),
    Op("box decoding", [OFFSETS, B], partial(plait.decode_boxes, **WEIGHTS), CODER.decode_single),
    Decisions("box anchors", anchors),
    Decisions("box match_anchors", matched_anchors),
    Same("box match, 1,000 problems", assignments, 1e-14),
    Decisions("box nms", kept_boxes),
    Decisions("box nms, best of many classes", detections),
    Same("box nms, gaussian", partial(soft_nms, "gaussian")),
    Same("box nms, linear", partial(soft_nms, "linear")),
    Same("box average_precision", partial(average_precision, "bbox")),
    Same("box average_precision, masks", partial(average_precision, "segm")),
    focal("of labels", LABELS),
    focal("of background only", LABELS.clip(max=-1), LOGITS.clip(max=0) - 9),
    focal("soft, gamma 1.5", SOFT, alpha=0.6, gamma=1.5),
    focal("gamma 0.5", LABELS, LOGITS.clip(-12, 12), gamma=0.5),
    Op("focal_loss weighted, gamma 0", [LOGITS, SOFT, np.array([[0.5], [0], [2]])],
       lambda x, t, w: plait.focal_loss(x, t, weights=w, alpha=-1, gamma=0),
       partial(their_focal, alpha=-1, gamma=0)),
]
# fmt: on
