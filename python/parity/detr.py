"""DETR beside transformers' with tiny random weights, and pre-LN beside PyTorch's modules."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers as hf
from safetensors.torch import save_file
from scipy.optimize import linear_sum_assignment
from torch import nn
from torchvision.ops import box_convert
from transformers.loss import loss_for_object_detection as hf_loss
from transformers.models.detr.modeling_detr import DetrSinePositionEmbedding

import plait
from rows import NUMPY_TYPES, TOLERANCES, Measure, Op, Same, evaluate, relative, worst
from transformer import Calling
from weights import load, shaken

DEVICE = "cpu" if os.environ.get("PLAIT_SOAK") == "1" else "reference"
CLASSES, QUERIES, WIDTH, HEADS, HIDDEN, DEPTH = 3, 4, 8, 2, 12, 2
TINY = {"queries": QUERIES, "width": WIDTH, "heads": HEADS, "hidden": HIDDEN}
TINY |= {"encoder_depth": DEPTH, "decoder_depth": DEPTH}
CANVAS, SIZES = (96, 128), np.array([[96, 70], [33, 128], [64, 96]])
SCALES = SIZES[:, None, [1, 0, 1, 0]]

# The images have a few boxes, none, and more than there are queries. The padding is rubbish.
rng = np.random.default_rng(0)
PRESENT = np.array([[0, 1, 0, 1, 0], [0] * 5, [1] * 5], bool)
CORNERS = rng.integers(1, 16, (3, 5, 2, 2)).cumsum(2).reshape(3, 5, 4) / 32 * SCALES
BOXES = np.where(PRESENT[..., None], CORNERS, np.nan)
LABELS = np.where(PRESENT, rng.integers(CLASSES, size=(3, 5)), 99)
LOGITS = rng.normal(0, 2, (DEPTH, 3, QUERIES, CLASSES + 1)).astype(np.float32)
CENTRES = rng.uniform(0.1, 0.7, (DEPTH, 3, QUERIES, 4)).astype(np.float32)


def truth(like: plait.Tensor, present: np.ndarray = PRESENT) -> list[plait.Tensor]:
    g = like.graph
    return [g.constant(BOXES).cast(like.dtype), g.constant(LABELS), g.constant(present)]


def predictions(logits: plait.Tensor, centres: plait.Tensor) -> plait.DetrPredictions:
    return plait.DetrPredictions(logits=logits, centres=centres, sizes=logits.graph.constant(SIZES))


def fixed_predictions(g: plait.Graph) -> plait.DetrPredictions:
    return predictions(g.constant(LOGITS).cast("f64"), g.constant(CENTRES).cast("f64"))


def targets(present: np.ndarray = PRESENT) -> list[dict[str, torch.Tensor]]:
    centres = box_convert(torch.tensor(CORNERS / SCALES), "xyxy", "cxcywh")
    images = zip(centres, torch.tensor(LABELS), torch.tensor(present), strict=True)
    return [{"boxes": b[kept], "class_labels": labels[kept]} for b, labels, kept in images]


def pixel_mask() -> torch.Tensor:
    rows, columns = np.indices(CANVAS)
    return torch.tensor(np.stack([(rows < h) & (columns < w) for h, w in SIZES]))


# ---- The loss ----


def set_loss(
    logits: torch.Tensor,
    centres: torch.Tensor,
    present: np.ndarray = PRESENT,
    weights: tuple[float, ...] = (1, 5, 2, 0.1),
    costs: tuple[float, ...] = (1, 5, 2),
) -> torch.Tensor:
    criterion = hf_loss.ImageLoss(hf_loss.HungarianMatcher(*costs), CLASSES, 0, ["labels", "boxes"])
    criterion.double().empty_weight[-1] = weights[3]
    *early, last = ({"logits": x, "pred_boxes": y} for x, y in zip(logits, centres, strict=True))
    terms = criterion(last | {"auxiliary_outputs": early}, targets(present))
    weight = dict(zip(["ce", "bbox", "giou"], weights, strict=False))
    return sum(weight[name.split("_")[1]] * term for name, term in terms.items())


def loss(name: str, present: np.ndarray, ours: dict[str, Any], **theirs: Any) -> Op:
    return Op(
        name,
        [LOGITS, CENTRES],
        lambda x, y: plait.detr_loss(predictions(x, y), *truth(x, present), **ours),
        lambda x, y: set_loss(x, y, present, **theirs),
        device=DEVICE,
    )


def costs(log_probability: bool) -> tuple[Any, Any]:
    """The matcher keeps its costs to itself, but for showing them to SciPy."""

    def ours(g: plait.Graph) -> plait.Tensor:
        p = fixed_predictions(g)
        return plait.detr_cost(p, *truth(p.logits), log_probability=log_probability)

    theirs = np.zeros((DEPTH, 3, QUERIES, 5))
    softmax = torch.log_softmax if log_probability else torch.softmax
    for layer in range(DEPTH):
        outputs = {"logits": LOGITS[layer], "pred_boxes": CENTRES[layer]}
        with (
            mock.patch.object(hf_loss, "linear_sum_assignment", wraps=linear_sum_assignment) as spy,
            mock.patch.object(torch.Tensor, "softmax", lambda x, axis: softmax(x, axis)),
        ):
            outputs = {name: torch.tensor(x).double() for name, x in outputs.items()}
            hf_loss.HungarianMatcher(1, 5, 2)(outputs, targets())
        for image, call in enumerate(spy.call_args_list):
            theirs[layer, image][:, PRESENT[image]] = call.args[0]
    return evaluate(ours, device=DEVICE)[0], theirs


def detections() -> tuple[Any, Any]:
    def ours(g: plait.Graph) -> plait.Tensor:
        d = plait.detr_detections(fixed_predictions(g))
        numbers = [x.cast("f64")[..., None] for x in (d.scores, d.classes, d.indices)]
        return (d.boxes / 100).concat(numbers[0], 2).concat(numbers[1], 2).concat(numbers[2], 2)

    last = [torch.tensor(x[-1]).double() for x in (LOGITS, CENTRES)]
    outputs, rows = SimpleNamespace(logits=last[0], pred_boxes=last[1]), []
    for d in hf.DetrImageProcessor().post_process_object_detection(outputs, 0, SIZES.tolist()):
        row = torch.column_stack(
            [d["boxes"] / 100, d["scores"], d["labels"], torch.arange(QUERIES)]
        )
        rows.append(row[d["scores"].argsort(descending=True)])
    return evaluate(ours, device=DEVICE)[0], torch.stack(rows)


# ---- The whole network ----


def tiny_detr() -> Any:
    backbone = hf.ResNetConfig(
        embedding_size=2, hidden_sizes=[2, 4, 8, 16], depths=[1] * 4, layer_type="basic"
    )
    settings = {"layers": DEPTH, "attention_heads": HEADS, "ffn_dim": HIDDEN}
    halves = {f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in settings.items()}
    config = hf.DetrConfig(
        backbone_config=backbone, num_labels=CLASSES, num_queries=QUERIES, d_model=WIDTH, **halves
    )
    net = hf.DetrForObjectDetection(config).eval()
    for name, values in net.state_dict().items():
        values.copy_(shaken(name, values) if values.ndim == 1 else torch.randn_like(values) / 3)
    return net.double().requires_grad_()


def every_layer(net: Any, **inputs: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """auxiliary_loss would also pass each normalised result on, which DETR's authors do not."""
    results: list[torch.Tensor] = []
    for layer in net.model.decoder.layers:
        layer.register_forward_hook(lambda module, given, result: results.append(result))
    last = net(**inputs)
    early = net.model.decoder.layernorm(torch.stack(results[:-1]))
    return (
        torch.cat([net.class_labels_classifier(early), last.logits[None]]),
        torch.cat([net.bbox_predictor(early).sigmoid(), last.pred_boxes[None]]),
    )


def detector(
    x: plait.Tensor, backbone: str, shape: dict[str, Any], classes: int, **options: Any
) -> plait.DetrPredictions:
    net = x.graph / "net"
    net.set("training", 0)
    stages = (net / "backbone").backbone_features(backbone, x, **shape).stages
    return net.detr(x, stages[-1], classes, **options)


def save_checkpoint(net: Any, folder: Path) -> None:
    net.save_pretrained(folder)


def save_state(net: Any, folder: Path) -> None:
    save_file(net.state_dict(), folder / "model.safetensors")


def imported(graph: plait.Graph, net: Any, save: Callable[[Any, Path], None]) -> plait.Store:
    with TemporaryDirectory() as folder:
        save(net, Path(folder))
        return load(graph, Path(folder, "model.safetensors"))


@dataclass
class Network:
    """From a file and pixels to the loss and its gradients, which are imported like weights."""

    name: str
    save: Callable[[Any, Path], None]
    dtype: str
    mixed_sizes: bool

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        net, images, graph = tiny_detr(), torch.randn(3, 3, *CANVAS).double(), plait.Graph()
        x = graph.input("x", self.dtype, images.shape)
        sizes = graph.constant(SIZES) if self.mixed_sizes else None
        p = detector(x, "resnet18", {"width": 2, "depth": 1}, CLASSES, sizes=sizes, **TINY)
        boxes, *rest = truth(x)
        if not self.mixed_sizes:
            boxes *= graph.constant(np.array(CANVAS)[[1, 0, 1, 0]] / SCALES).cast(self.dtype)
        ours = {"logits": p.logits, "boxes": p.centres, "loss": plait.detr_loss(p, boxes, *rest)}
        weights = [s for s in (graph / "net").states() if s.parameter and ".bn" not in s.name]
        weights = [s for s in weights if ".downsample.1" not in s.name and self.dtype == "f64"]
        gradients = ours["loss"].grad([s.tensor for s in weights]) if weights else []
        for name, y in [*ours.items(), *zip((s.name for s in weights), gradients, strict=True)]:
            y.output(name)
        plan = graph.compile(imported(graph, net, self.save), device=DEVICE)
        plan.step(x=images.numpy().astype(NUMPY_TYPES[self.dtype]))

        mask = pixel_mask() if self.mixed_sizes else None
        logits, centres = every_layer(net, pixel_values=images, pixel_mask=mask)
        total, limit = set_loss(logits, centres), TOLERANCES[self.dtype]
        for name, theirs in zip(ours, (logits, centres, total), strict=True):
            yield Measure(f"{self.dtype} {name}", relative(plan[name], theirs.detach()), limit)
        if weights:
            total.backward()
            for weight in net.parameters():
                weight.data = weight.grad
            found = imported(graph, net, self.save)
            whole = float(np.linalg.norm([np.linalg.norm(found[s.name]) for s in weights]))
            errors = (relative(plan[s.name], found[s.name], whole) for s in weights)
            yield Measure("gradients", worst(errors), limit)


# ---- Pre-LN ----


def pre_norm_modules() -> nn.Module:
    def layer(*attentions: str) -> nn.Module:
        mlp = {"fc1": nn.Linear(WIDTH, HIDDEN), "fc2": nn.Linear(HIDDEN, WIDTH)}
        parts = {name: nn.MultiheadAttention(WIDTH, HEADS, batch_first=True) for name in attentions}
        norms = {f"norm{i + 1}": nn.LayerNorm(WIDTH) for i in range(len(attentions) + 1)}
        return nn.ModuleDict({"mlp": nn.ModuleDict(mlp), **parts, **norms})

    def stack(*attentions: str) -> nn.Module:
        layers = nn.ModuleList(layer(*attentions) for _ in range(DEPTH))
        return nn.ModuleDict({"layers": layers, "norm": nn.LayerNorm(WIDTH)})

    net = nn.Module()
    net.input_projection = nn.Conv2d(5, WIDTH, 1)
    net.query_positions = nn.Parameter(torch.empty(QUERIES, WIDTH))
    net.encoder, net.decoder = stack("attn"), stack("attn", "cross_attn")
    net.class_head = nn.Linear(WIDTH, CLASSES + 1)
    widths = enumerate([WIDTH, WIDTH, 4], 1)
    net.box_head = nn.ModuleDict({f"fc{i}": nn.Linear(WIDTH, width) for i, width in widths})
    return net


def pre_norm_formula(net: Any, cells: torch.Tensor) -> torch.Tensor:
    mask = nn.functional.interpolate(pixel_mask()[None].float(), cells.shape[2:])[0].bool()
    sines = DetrSinePositionEmbedding(WIDTH // 2, normalize=True)
    at = sines(cells.shape, "cpu", cells.dtype, mask).flatten(2).mT
    padding, queries = ~mask.flatten(1), net.query_positions

    memory = net.input_projection(cells).flatten(2).mT
    for f in net.encoder.layers:
        h = f.norm1(memory)
        memory = memory + f.attn(h + at, h + at, h, padding)[0]
        memory = memory + f.mlp.fc2(f.mlp.fc1(f.norm2(memory)).relu())
    memory, x, results = net.encoder.norm(memory), cells.new_zeros(3, QUERIES, WIDTH), []
    for f in net.decoder.layers:
        h = f.norm1(x)
        x = x + f.attn(h + queries, h + queries, h)[0]
        x = x + f.cross_attn(f.norm2(x) + queries, memory + at, memory, padding)[0]
        results.append(x := x + f.mlp.fc2(f.mlp.fc1(f.norm3(x)).relu()))
    x, head = net.decoder.norm(torch.stack(results)), net.box_head
    return torch.cat(
        [net.class_head(x), head.fc3(head.fc2(head.fc1(x).relu()).relu()).sigmoid()], 3
    )


def pre_norm(scope: plait.Scope, cells: plait.Tensor) -> plait.Tensor:
    images = cells[:, :1, :1, :1].broadcast((3, 1, *CANVAS))
    sizes = cells.graph.constant(SIZES)
    p = scope.detr(images, cells, CLASSES, pre_norm=True, dropout=0, sizes=sizes, **TINY)
    return p.logits.concat(p.centres, 3)


OTHER_WEIGHTS = {"class_weight": 2, "l1_weight": 3, "giou_weight": 0.5, "no_object_weight": 0.7}
OTHER_COSTS = plait.DETR_COST(class_weight=6, l1_weight=0.5, giou_weight=1)
ROWS = [
    Network("detr, mixed sizes", save_checkpoint, "f64", mixed_sizes=True),
    Network("detr, a state_dict", save_state, "f32", mixed_sizes=False),
    Op(
        "detr, pre-LN",
        [(3, 5, 3, 4)],
        pre_norm,
        Calling(pre_norm_modules(), pre_norm_formula),
        {"net.": "", "in_proj_": "qkv.", "out_proj": "proj"},
        device=DEVICE,
    ),
    Same("detr_cost", lambda: costs(log_probability=False)),
    Same("detr_cost, log p", lambda: costs(log_probability=True)),
    loss("detr_loss", PRESENT, {}),
    loss("detr_loss, no boxes", np.zeros_like(PRESENT), {}),
    loss(
        "detr_loss, other weights",
        PRESENT,
        {**OTHER_WEIGHTS, "cost": OTHER_COSTS},
        weights=tuple(OTHER_WEIGHTS.values()),
        costs=(6, 0.5, 1),
    ),
    Same("detr_detections", detections),
]
