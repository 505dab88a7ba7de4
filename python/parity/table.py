"""Everything that Plait computes, beside the same in PyTorch, torchvision, timm or lightly."""

from functools import partial

import numpy as np
import timm.layers
import timm.loss
import timm.optim
import torch
import torch.nn.functional as F
import torchvision.transforms.v2.functional as tv
from lightly.loss import NTXentLoss
from lightly.models.modules import BYOLProjectionHead, SimCLRProjectionHead
from lightly.utils.lars import LARS
from torch import nn, optim
from torch.optim.lr_scheduler import LinearLR

import augmentation
import boxes
import checkpoints
import clip
import clustering
import contrastive
import convnets
import decoding
import detectors
import detr
import evaluation
import exporting
import masked
import peers
import plait
import precision
import regions
import sources
import transformer
import weights
from methods import OPTIMIZERS, STEP_ROWS, FirstStep, Training, embedding
from peers import HEAD_NAMES, EachView, undecayed
from rows import Descent, Op, Same, evaluate

rng = np.random.default_rng(0)
ROWS, IMAGES, GREY = (6, 10), (4, 3, 9, 7), (4, 1, 28, 28)
POSITIVE, WIDE = rng.uniform(0.1, 3, ROWS), rng.normal(0, 8, ROWS)
LABELS, PICKS = rng.integers(10, size=6), rng.integers(10, size=(6, 14))
PIXELS, GREY_PIXELS = rng.random(IMAGES), rng.random((4, 1, 9, 7))
BYTES = rng.integers(256, size=IMAGES, dtype=np.uint8)
MEANS, STDS = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
METHODS, BACKBONES = ["byol", "simclr"], ["mlp", "tiny-conv"]


def scope_with(scope: plait.Scope, **settings: int) -> plait.Scope:
    for name, value in settings.items():
        scope.set(name, value)
    return scope


# fmt: off
TABLE = [
    # ---- Tensors ----
    Op("arithmetic", [ROWS, POSITIVE[0]],
       *[lambda a, b: (a - b) * a / b + abs(-a) ** 3 + a % b] * 2),
    Op("elementary functions", [POSITIVE],
       *[lambda x: x.sqrt() + x.exp() * x.log() + x.sin() * x.cos() + x.tanh() * x.erf()] * 2),
    Op("max, min, clamp, where", [ROWS, ROWS],
       lambda a, b: a.max(b) * a.min(b) + plait.where(a < b, a.clamp(-0.5, 0.5), b),
       lambda a, b: a.maximum(b) * a.minimum(b) + torch.where(a < b, a.clamp(-0.5, 0.5), b)),
    Op("views", [IMAGES],
       lambda x: x.permute((0, 2, 3, 1))[1:, ::2].flip(2).roll(1, 2).pad(3, 1, 2).window(3, 3, 2),
       lambda x: F.pad(x.permute(0, 2, 3, 1)[1:, ::2].flip(2).roll(2, 1), (1, 2)).unfold(3, 3, 2)),
    Op("reductions", [IMAGES],
       lambda x: x.sum(1) * x.mean((0, 2)) + x.variance(-1) * x.reduce_max(0),
       lambda x: x.sum(1, True) * x.mean((0, 2), True)
       + x.var(-1, correction=0, keepdim=True) * x.amax(0, True)),
    Op("matmul", [(2, 1, 5, 19), (3, 19, 7)], plait.matmul, torch.matmul),
    Op("conv2d", [IMAGES, (5, 3, 3, 2)],
       partial(plait.conv2d, stride=2, padding=1), partial(F.conv2d, stride=2, padding=1)),
    Op("gather, scatter_add, concat", [ROWS, PICKS],
       lambda x, i: x.gather(1, i).sin().scatter_add(1, i, 10).concat(x, 0),
       lambda x, i: torch.cat([(0 * x).scatter_add(1, i, x.gather(1, i).sin()), x])),

    # ---- Layers ----
    Op("relu", [WIDE], plait.relu, F.relu),
    Op("gelu", [WIDE], plait.gelu, F.gelu),
    Op("silu", [WIDE], plait.silu, F.silu),
    Op("sigmoid", [WIDE], plait.sigmoid, F.sigmoid),
    Op("l2_normalize", [ROWS], plait.l2_normalize, F.normalize),
    Op("log_softmax", [WIDE], plait.log_softmax, partial(F.log_softmax, dim=-1)),
    Op("flatten", [IMAGES], plait.flatten, lambda x: x.flatten(1)),
    Op("linear", [(2, *ROWS)], lambda s, x: s.linear(x, 7), nn.Linear(10, 7)),
    Op("convolution", [IMAGES],
       lambda s, x: s.convolution(x, 5, stride=2, padding=1), nn.Conv2d(3, 5, 3, 2, 1)),
    Op("batch_norm", [IMAGES], plait.batch_norm, nn.BatchNorm2d(3)),
    Op("batch_norm, two views", [ROWS],
       lambda s, x: scope_with(s, views=2).batch_norm(x, momentum=0.3, epsilon=1e-3, affine=False),
       EachView(nn.BatchNorm1d(10, 1e-3, 0.3, affine=False))),
    Op("batch_norm, inference", [IMAGES],
       lambda s, x: scope_with(s, training=0).batch_norm(x), nn.BatchNorm2d(3).eval()),
    Op("head", [ROWS], lambda s, x: s.head(x, 16, 4), BYOLProjectionHead(10, 16, 4), HEAD_NAMES),
    Op("head, three layers", [ROWS], lambda s, x: s.head(x, 16, 4, layers=3, batch_norm=False),
       SimCLRProjectionHead(10, 16, 4, num_layers=3, batch_norm=False),
       {"layers.0": "fc1", "layers.2": "fc2", "layers.4": "fc3"}),
    Op("head, no BatchNorm", [ROWS],
       lambda s, x: s.head(x, 16, 4, batch_norm=False), timm.layers.Mlp(10, 16, 4, nn.ReLU)),
    *(Op(f"backbone {name}", [GREY], lambda s, x, name=name: s.backbone(name, x),
         peers.backbone(name)[0], f32_gradients=False) for name in BACKBONES),
    Same("linear's initialiser", lambda: peers.initial_weights(
        lambda s, x: s.linear(x, 300), (1, 200), nn.Linear(200, 300)), tolerance=0.02),
    Same("convolution's initialiser", lambda: peers.initial_weights(
        lambda s, x: s.convolution(x, 200), (1, 32, 3, 3), nn.Conv2d(32, 200, 3)), tolerance=0.02),

    # ---- Losses ----
    Op("cross_entropy", [WIDE, LABELS], plait.cross_entropy, F.cross_entropy),
    Op("cross_entropy, soft", [ROWS, POSITIVE / POSITIVE.sum(1, keepdims=True)],
       plait.cross_entropy, lambda x, t: timm.loss.SoftTargetCrossEntropy()(x, t)),
    Op("byol_loss", [ROWS, ROWS], plait.byol_loss, peers.byol_loss),
    Op("ntxent_loss", [ROWS], lambda z: z.ntxent_loss(0.1), lambda z: NTXentLoss(0.1)(*z.chunk(2))),

    # ---- Augmentation ----
    Op("augment, grey", [GREY_PIXELS],
       lambda x: x.augment(2, dtype=x.dtype, height=6, width=6), partial(peers.augment, size=6)),
    # torchvision weighs red by 0.2989, not 0.299.
    Op("augment, colour", [PIXELS],
       lambda x: x.augment(2, dtype=x.dtype, height=8, width=8, means=MEANS, stds=STDS),
       lambda x: tv.normalize(peers.augment(x, 8), MEANS, STDS), tolerance=1e-4),
    Op("clean_view", [PIXELS],
       lambda x: x.clean_view(dtype=x.dtype, height=5, width=12, means=MEANS, stds=STDS),
       lambda x: tv.normalize(tv.resize(x, [5, 12], antialias=False), MEANS, STDS)),
    Same("clean_view of bytes", lambda: (
        evaluate(lambda g: g.constant(BYTES).clean_view(dtype="f64"))[0],
        tv.to_dtype(torch.tensor(BYTES), torch.float64, scale=True))),

    # ---- Schedules and optimizers ----
    Same("cosine schedule", lambda: (
        evaluate(lambda g: g.schedule(from_=2, to=0.5, steps=10, warmup=3), 12),
        [peers.cosine(step, 10, 2, 0.5, 3) for step in range(12)])),
    Same("linear schedule", lambda: (
        evaluate(lambda g: g.schedule(curve="linear", to=0.2, steps=10), 12),
        peers.rates(LinearLR, 12, start_factor=1, end_factor=0.2, total_iters=10))),
    Descent("sgd", lambda s: plait.SGD(lr=0.1, weight_decay=0.1),
            lambda *p: optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.1)),
    Descent("sgd, Nesterov", lambda s: plait.SGD(lr=0.1, nesterov=True),
            lambda *p: optim.SGD(p, 0.1, momentum=0.9, nesterov=True)),
    Descent("adamw", lambda s: plait.ADAMW(lr=0.1, weight_decay=0.1, beta2=0.95),
            lambda *p: optim.AdamW(undecayed(*p), 0.1, (0.9, 0.95), weight_decay=0.1)),
    Descent("lars", lambda s: plait.LARS(lr=5, weight_decay=0.1),
            lambda *p: LARS(undecayed(*p), 5, momentum=0.9, weight_decay=0.1, eps=0)),
    Descent("lars, Nesterov, decay_all",
            lambda s: plait.LARS(lr=5, weight_decay=0.1, nesterov=True, decay_all=True),
            lambda *p: timm.optim.Lars(p, 5, 0.9, weight_decay=0.1, nesterov=True, eps=0)),
    Descent("lars, decayed_norm", lambda s: plait.LARS(lr=5, weight_decay=0.1, decayed_norm=True),
            lambda *p: peers.DecayedNormLars(*p, 5, 0.1)),
    Descent("parameter groups", lambda s: plait.SGD(lr=0.1, weight_decay=0.1, groups=[
                plait.PARAMETER_GROUP(scope=s, lr_scale=3, decay_scale=2),
                plait.PARAMETER_GROUP(scope=s / "bias", frozen=True)]),
            lambda weight, bias: optim.SGD([weight], 0.3, momentum=0.9, weight_decay=0.2)),
    Descent("accumulation", lambda s: plait.ADAMW(lr=0.1, accumulate=3),
            lambda *p: optim.AdamW(p, 0.1, weight_decay=0), accumulate=3),

    # ---- Evaluation ----
    Same("knn", lambda: peers.knn(equal_votes=False)),
    Same("knn, equal votes", lambda: peers.knn(equal_votes=True)),
    Same("linear_probe", peers.linear_probe),
    Same("recipe_embed", lambda: embedding(calibrated=False), tolerance=1e-4),
    Same("recipe_calibrate", lambda: embedding(calibrated=True), tolerance=1e-4),

    # ---- Methods, and with them the EMA ----
    *(Training(method, "tiny-conv", optimizer) for method in METHODS for optimizer in OPTIMIZERS),
    *(Training(method, "mlp", "adamw") for method in METHODS),
    *(FirstStep(method, backbone) for method in METHODS for backbone in BACKBONES),
    *STEP_ROWS,
    *augmentation.ROWS,
    *boxes.ROWS,
    *checkpoints.ROWS,
    *contrastive.ROWS,
    *convnets.ROWS,
    *decoding.ROWS,
    *detr.ROWS,
    *detectors.ROWS,
    *regions.ROWS,
    *sources.ROWS,
    *evaluation.ROWS,
    *exporting.ROWS,
    *precision.ROWS,
    *transformer.ROWS,
    *masked.ROWS,
    *weights.ROWS,
    *clustering.ROWS,
    *clip.ROWS,
]
# fmt: on
