"""Rows for whole methods: Plait's recipes against the same step in PyTorch and lightly."""

import copy
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torchvision.transforms.v2.functional as tv
from lightly.loss import NTXentLoss
from lightly.models.modules import BYOLProjectionHead
from lightly.models.utils import update_momentum
from lightly.utils.lars import LARS
from torch import nn

import plait
from harness import Method, Step
from peers import HEAD_NAMES, backbone, byol_loss, cosine, undecayed
from rows import Measure, named, randomised, relative, store_of, worst

STEPS, BATCH = 20, 16
OPTIMIZERS = {
    "sgd": (0.03, partial(torch.optim.SGD, momentum=0.9)),
    "adamw": (3e-3, torch.optim.AdamW),
    "lars": (0.3, partial(LARS, momentum=0.9, eps=0)),
}


class Peer:
    """A recipe's networks, with random weights, and its loss."""

    def __init__(self, recipe: plait.Recipe) -> None:
        encoder, width = backbone(recipe.backbone)
        projector = BYOLProjectionHead(width, recipe.hidden, recipe.projection)
        self.recipe, self.byol = recipe, recipe.method == "byol"
        self.online = randomised(nn.Sequential(OrderedDict(encoder=encoder, projector=projector)))
        networks = {"online.": self.online}
        if self.byol:
            self.target = copy.deepcopy(self.online).requires_grad_(False)
            head = BYOLProjectionHead(recipe.projection, recipe.hidden, recipe.projection)
            self.predictor = randomised(head)
            networks |= {"target.": self.target, "online.predictor.": self.predictor}
        self.states: dict[str, torch.Tensor] = {}
        for prefix, network in networks.items():
            self.states |= named(
                network if recipe.precision == "f64" else network.float(), prefix, HEAD_NAMES
            )
        self.weights = {name: w for name, w in self.states.items() if w.requires_grad}

    def loss(self, views: np.ndarray) -> torch.Tensor:
        pair = torch.from_numpy(views).chunk(2)
        z = [self.online(view) for view in pair]
        if not self.byol:
            return NTXentLoss(self.recipe.temperature)(*z)
        p = torch.cat([self.predictor(view) for view in z])
        return byol_loss(p, torch.cat([self.target(view) for view in pair]))


def random_images(count: int) -> torch.Tensor:
    return torch.randint(256, (count, 1, 28, 28), dtype=torch.uint8)


def train(r: plait.Recipe, store: plait.Store, seed: int) -> Iterator[tuple[float, np.ndarray]]:
    """Each step's loss and views. A second plan, with the same seed, makes the same draws."""
    step, augmentation = plait.Graph(), plait.Graph()
    step.recipe_step(r)
    images = augmentation.input("images", "u8", (r.batch, 1, 28, 28))
    plait.augment(images, 2, dtype=r.precision, mean=r.mean[0], std=r.std[0]).output("views")
    plan = step.compile(store, device="cpu")
    views = augmentation.compile(plait.Store(seed), device="cpu")
    for batch in map(random_images, [r.batch] * r.steps):
        plan.step(images=batch)
        views.step(images=batch)
        yield float(plan["loss"]), views["views"]


@dataclass
class Training:
    """Twenty steps in f64, after which every state must agree, element by element."""

    method: str
    backbone: str
    optimizer: str

    @property
    def name(self) -> str:
        return f"{self.method} {self.backbone} {self.optimizer}, {STEPS} steps"

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        lr, make = OPTIMIZERS[self.optimizer]
        r = plait.recipe_defaults(self.method, self.backbone)
        r = replace(r, precision="f64", batch=BATCH, steps=STEPS, warmup_steps=3, weight_decay=1e-2)
        r = replace(r, optimizer=self.optimizer, lr=lr)
        peer = Peer(r)
        store, weights = store_of(peer.states, "f64"), peer.weights.values()
        groups = undecayed([w for w in weights if w.ndim > 1], [w for w in weights if w.ndim == 1])
        optimizer, losses = make(groups, lr=lr, weight_decay=r.weight_decay), []
        for step, (ours, views) in enumerate(train(r, store, 0)):
            for group in optimizer.param_groups:
                group["lr"] = cosine(step, STEPS, lr, 0, r.warmup_steps)
            optimizer.zero_grad()
            loss = peer.loss(views)
            loss.backward()
            optimizer.step()
            if peer.byol:
                update_momentum(peer.online, peer.target, cosine(step, STEPS, r.momentum, 1))
            losses.append(abs(ours - loss.item()))
        yield Measure("losses", worst(losses), 1e-8)

        moments = {
            f"optimizer.{name}.{slot}": value
            for name, weight in peer.weights.items()
            for slot, value in optimizer.state[weight].items()
            if slot != "step"
        }
        expected, errors = peer.states | moments, dict[str, list[float]]()
        assert set(expected) == {name for name in store if store[name].dtype == np.float64}
        for name, theirs in expected.items():
            kind = {"online": "weights", "target": "EMA", "optimizer": "moments"}[
                name.split(".")[0]
            ]
            error = np.abs(store[name] - theirs.detach().numpy()).max()
            errors.setdefault("statistics" if "running" in name else kind, []).append(error)
        yield from (Measure(kind, worst(found), 1e-8) for kind, found in errors.items())


@dataclass
class FirstStep:
    """The first loss and the whole gradient, with both sides in f32, over five seeds."""

    method: str
    backbone: str

    @property
    def name(self) -> str:
        return f"{self.method} {self.backbone}, first f32 step"

    def errors(self, seed: int) -> tuple[float, float]:
        torch.manual_seed(seed)
        r = plait.recipe_defaults(self.method, self.backbone)
        r = replace(r, precision="f32", batch=BATCH, steps=1, optimizer="sgd", weight_decay=0)
        peer = Peer(r)
        store = store_of(peer.states, "f32", seed)
        ours, views = next(train(r, store, seed))
        loss = peer.loss(views)
        theirs = torch.autograd.grad(loss, list(peer.weights.values()))
        # After one step without decay, SGD's momentum is the gradient.
        found = [store[f"optimizer.{name}.momentum_buffer"] for name in peer.weights]
        whole = [np.concatenate([np.ravel(g) for g in side]) for side in (found, theirs)]
        return abs(ours - loss.item()), relative(*whole)

    def measures(self) -> Iterator[Measure]:
        losses, gradients = zip(*map(self.errors, range(5)), strict=True)
        yield Measure("worst loss", worst(losses), 1e-5)
        yield Measure("median gradient", float(np.median(gradients)), 1e-4)


def embedding(calibrated: bool) -> tuple[Any, Any]:
    r = replace(plait.recipe_defaults("simclr", "tiny-conv"), precision="f32")
    peer, images, cpu = Peer(r), random_images(1000), plait.COMPILE(device="cpu")
    store, encoder = store_of(peer.states, "f32"), peer.online.encoder
    clean = tv.normalize(tv.to_dtype(images, scale=True), r.mean[:1], r.std[:1])
    if calibrated:
        plait.recipe_calibrate(r, store, images, compile=cpu)
        torch.optim.swa_utils.update_bn(clean.chunk(2), encoder)
    return plait.recipe_embed(r, store, images, compile=cpu), encoder.eval()(clean).detach()


def byol(s: Step) -> None:
    r, views = s.recipe, s.drawn("views").chunk(2)

    def head(scope: str, width: int) -> Any:
        return s.module(scope, BYOLProjectionHead(width, r.hidden, r.projection), HEAD_NAMES)

    def project(network: str) -> list[torch.Tensor]:
        features = [s.encoder(network)(view) for view in views]
        return [head(f"{network}.projector", h.shape[1])(h) for h in features]

    predictions = [head("online.predictor", r.projection)(z) for z in project("online")]
    s.minimize(byol_loss(torch.cat(predictions), torch.cat(project("target"))))
    s.ema()


def supervised(s: Step) -> None:
    views, labels = s.drawn("views"), s.inputs["labels"].long()
    targets = F.one_hot(labels, s.recipe.classes).double()
    if s.settings["mixup"]:
        shares = s.drawn("mixup_shares")[:, None]
        views = views.roll(1, 0).lerp(views, shares[..., None, None])
        targets = targets.roll(1, 0).lerp(targets, shares)
    if s.settings["cutmix"]:
        pasted = ~torch.isclose(s.drawn("mixed_views"), views, rtol=1e-12, atol=1e-12)
        assert pasted.any()
        views = torch.where(pasted, views.roll(1, 0), views)
        targets = targets.lerp(targets.roll(1, 0), pasted.double().mean((1, 2, 3))[:, None])
    features = s.encoder()(views)
    logits = s.module("online.classifier", nn.Linear(features.shape[1], s.recipe.classes))(features)
    s.results["top1"] = (logits.argmax(1) == labels).double().mean()
    s.minimize(F.cross_entropy(logits, targets, label_smoothing=s.settings["label_smoothing"]))


STEP_ROWS = [
    Method("byol, whole step", byol),
    Method("supervised", supervised),
    Method("supervised, Mixup", supervised, settings={"mixup": 1}),
    Method("supervised, CutMix", supervised, fields={"jitter": 0}, settings={"cutmix": 1}),
]
