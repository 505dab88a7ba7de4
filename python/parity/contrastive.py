"""Rows for the losses and methods that compare two views, and for the parts that they need."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import timm.layers
import torch
import torch.nn.functional as F
from lightly.loss import NegativeCosineSimilarity, NTXentLoss, VICRegLoss
from lightly.models.modules import heads
from lightly.models.modules.memory_bank import MemoryBankModule
from lightly.models.utils import select_most_similar
from torch import Tensor, nn, optim

import plait
from harness import Method, Step
from peers import HEAD_NAMES, backbone, byol_loss, cosine
from rows import TOLERANCES, Measure, Op, Same, evaluate, named, relative, store_of, worst
from transformer import vit

TWO_PLAIN = {"layers.0": "fc1", "layers.2": "fc2"}
THREE = {**HEAD_NAMES, "layers.4": "bn2", "layers.6": "fc3", "layers.7": "bn3"}

# ---- Losses ----


def infonce(a: Tensor, b: Tensor, temperature: float) -> Tensor:
    logits, own = F.normalize(a) @ F.normalize(b).T / temperature, torch.arange(len(a))
    return (F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)) / 2


def moco(q: Tensor, k: Tensor, queue: Tensor, temperature: float) -> Tensor:
    loss = NTXentLoss(temperature, memory_bank_size=tuple(queue.shape))
    loss.memory_bank.bank = queue.detach().clone()
    return loss(q, k.detach())


def mocov3(q: Tensor, k: Tensor, temperature: float) -> Tensor:
    def one_way(q: Tensor, k: Tensor) -> Tensor:
        logits = F.normalize(q) @ F.normalize(k.detach()).T / temperature
        return 2 * temperature * F.cross_entropy(logits, torch.arange(len(q)))

    return sum(map(one_way, q.chunk(2), k.chunk(2)[::-1]))


def simsiam(p: Tensor, z: Tensor) -> Tensor:
    return sum(map(NegativeCosineSimilarity(), p.chunk(2), z.detach().chunk(2)[::-1])) / 2


def barlow(a: Tensor, b: Tensor, redundancy: float) -> Tensor:
    a, b = (F.batch_norm(z, None, None, training=True) for z in (a, b))
    c, diagonal = a.T @ b / len(a), torch.eye(a.shape[1], dtype=torch.bool)
    return (1 - c[diagonal]).square().sum() + redundancy * c[~diagonal].square().sum()


def propagate(x: Tensor, values: Tensor) -> Tensor:
    likeness = F.cosine_similarity(x[:, :, None], x[:, None], dim=-1).relu().square()
    return likeness @ F.normalize(values, dim=-1)


def cell_pairs(boxes: Tensor, flipped: Tensor, rows: int, columns: int, reach: float) -> Tensor:
    centres, diagonals = [], []
    for (x1, y1, x2, y2), flip in zip(boxes.tolist(), flipped.tolist(), strict=True):
        xs = torch.linspace(x1, x2, 2 * columns + 1, dtype=torch.float64)[1::2]
        ys = torch.linspace(y1, y2, 2 * rows + 1, dtype=torch.float64)[1::2]
        centres.append(torch.cartesian_prod(ys, xs.flip(0) if flip else xs))
        diagonals.append(np.hypot((x2 - x1) / columns, (y2 - y1) / rows))
    longer = torch.maximum(*torch.tensor(diagonals).chunk(2))
    return torch.cdist(*torch.stack(centres).chunk(2)) < reach * longer[:, None, None]


def pixpro(y: Tensor, z: Tensor, pairs: Tensor) -> Tensor:
    def one_way(y: Tensor, z: Tensor, pairs: Tensor) -> Tensor:
        cosines = F.cosine_similarity(y[:, :, None], z.detach()[:, None], dim=-1)
        return -2 * ((cosines * pairs).sum((1, 2)) / (pairs.double().sum((1, 2)) + 1e-6)).mean()

    return sum(map(one_way, y.chunk(2), z.chunk(2)[::-1], (pairs, pairs.mT)))


# ---- The queue and the optimizer ----


def queues() -> tuple[Any, Any]:
    """The batch divides the capacity, since lightly drops the tail of one that straddles."""
    graph, store, bank = plait.Graph(), plait.Store(), MemoryBankModule((12, 5))
    plait.queue(graph / "queue", graph.input("keys", "f32", (4, 5)), 12).output("held")
    plan, ours, theirs = graph.compile(store, device="reference"), [], []
    bank.bank = F.normalize(torch.tensor(store["queue.keys"]))
    for keys in F.normalize(torch.randn(5, 4, 5), dim=-1):
        plan.step(keys=keys)
        ours.append(plan["held"])
        theirs.append(bank(keys, update=True)[1].T)
    return np.stack(ours), torch.stack(theirs)


@dataclass
class Steered:
    """Eight steps of an optimizer on a linear layer. `steer` prepares each of the peer's."""

    name: str
    ours: Callable[[plait.Scope, plait.Tensor], plait.Optimizer]  # of the layer and a cosine
    theirs: type[optim.Optimizer]
    steer: Callable[[int, Any, Any], Any] = lambda *_: None  # the step; weight's and bias's group

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        layer, graph = nn.Linear(5, 4).double(), plait.Graph()
        states = named(layer, "layer.", {})
        optimizer = self.theirs([{"params": [w]} for w in states.values()], 0.1, weight_decay=0.2)
        loss = plait.linear(graph / "layer", graph.input("x", "f64", (3, 5)), 4).sin().mean()
        loss.minimize(self.ours(graph / "layer", graph.schedule(steps=8)))
        store = store_of(states, "f64")
        plan = graph.compile(store, device="reference")
        for step, x in enumerate(torch.randn(8, 3, 5).double()):
            plan.step(x=x)
            layer.zero_grad()
            layer(x).sin().mean().backward()
            self.steer(step, *optimizer.param_groups)
            optimizer.step()
        error = worst(relative(store[name], weight.detach()) for name, weight in states.items())
        yield Measure("f64 weights", error, TOLERANCES["f64"])


def clip(_: int, *groups: Any) -> None:
    for group in groups:
        nn.utils.clip_grad_norm_(group["params"], 0.45)
    nn.utils.clip_grad_norm_([group["params"][0] for group in groups], 0.55)


def thaw(step: int, weight: Any, bias: Any) -> None:
    weight["weight_decay"] = bias["weight_decay"] = cosine(step, 8, 0.2)
    bias["lr"] = cosine(step, 8, 0.1) * cosine(step, 8)
    if step < 3:
        weight["params"][0].grad = None


def lcg() -> tuple[Any, Any]:
    state, draws = 7, []
    for _ in range(3 * 37):
        state = (6364136223846793005 * state + 1442695040888963407) % 2**64
        draws.append((state >> 11) / 2**53)
    return evaluate(lambda g: (g / "rng").lcg_uniform("f64", (37,), 7), 3).ravel(), draws


# ---- Methods ----


def mlp(s: Step, scope: str, head: Callable[..., nn.Module], names: Any) -> Callable[..., Tensor]:
    """A head of the widths that Plait's has."""
    weights = [w for n, w in s.state.items() if n.startswith(f"{scope}.fc") and w.ndim == 2]
    return s.module(scope, head(weights[0].shape[1], len(weights[0]), len(weights[-1])), names)


def each_view(s: Step, *layers: Callable[..., Tensor], x: Tensor | None = None) -> Tensor:
    views = list((s.drawn("views") if x is None else x).chunk(2))
    for layer in layers:
        views = [layer(view) for view in views]
    return torch.cat(views)


def usual_head(s: Step, scope: str) -> Callable[..., Tensor]:
    if s.settings.get("plain_heads"):
        return mlp(s, scope, heads.MoCoProjectionHead, TWO_PLAIN)
    return mlp(s, scope, heads.BYOLProjectionHead, HEAD_NAMES)


def projections(s: Step, network: str = "online") -> Tensor:
    return each_view(s, s.encoder(network), usual_head(s, f"{network}.projector"))


def sgd_decays_all(s: Step, _: str, group: dict[str, Any]) -> None:
    if s.recipe.optimizer == "sgd":
        group["weight_decay"] = s.recipe.weight_decay


def simclr_step(s: Step) -> None:
    s.minimize(NTXentLoss(s.recipe.temperature)(*projections(s).chunk(2)))


def infonce_step(s: Step) -> None:
    a, b = projections(s).chunk(2)
    nearest = (F.normalize(a) @ F.normalize(b).T).argmax(1)
    s.results["top1"] = (nearest == torch.arange(len(a))).double().mean()
    s.minimize(infonce(a, b, s.recipe.temperature))


def byol_step(s: Step) -> None:
    p = each_view(s, usual_head(s, "online.predictor"), x=projections(s))
    s.minimize(byol_loss(p, projections(s, "target")))
    s.ema()


def feature_map(s: Step, network: str) -> nn.Module:
    layers = list(backbone("tiny-conv")[0].named_children())[: 3 * (s.recipe.depth or 4)]
    return s.module(f"{network}.encoder", nn.Sequential(OrderedDict(layers)))


def cells(maps: Tensor) -> Tensor:
    return maps.flatten(2).mT


def moco_maps(s: Step) -> Iterator[Tensor]:
    """Each group of samples passes through the encoder by itself, as if on a GPU of its own."""
    groups, order = int(s.settings["bn_groups"]), s.drawn("shuffle").long()
    first, second = s.drawn("views").chunk(2)
    for network, view, rows in ("online", first, order.sort()[0]), ("target", second, order):
        members = [rows[group::groups] for group in range(groups)]
        maps = torch.cat([feature_map(s, network)(view[chosen]) for chosen in members])
        yield maps[torch.cat(members).argsort()]


def against_queue(s: Step, queue: str, q: Tensor, k: Tensor, newcomers: Tensor) -> Tensor:
    ring, count = s.state[f"{queue}.keys"], s.state[f"{queue}.count"]
    if not count:
        ring.copy_(F.normalize(ring))
    held = ring[:count] if s.settings["empty_queue"] else ring
    loss = moco(q, k, held, s.recipe.temperature) if len(held) else 0 * q.sum()
    for key in F.normalize(newcomers.detach()):
        ring[count % len(ring)] = key
        count += 1
    return loss


def moco_heads(s: Step, name: str, *features: Tensor) -> Iterator[Tensor]:
    for network, x in zip(("online", "target"), features, strict=True):
        if s.settings.get("linear_head"):
            yield s.module(f"{network}.{name}.fc1", nn.Linear(x.shape[1], s.recipe.projection))(x)
        else:
            yield mlp(s, f"{network}.{name}", heads.MoCoProjectionHead, TWO_PLAIN)(x)


def moco_step(s: Step) -> None:
    f, g = moco_maps(s)
    q, k = moco_heads(s, "projector", f.flatten(1), g.flatten(1))
    loss = against_queue(s, "queue", q, k, k)
    if "dense_weight" in s.settings:
        q, k = moco_heads(s, "dense_projector", cells(f), cells(g))
        matched = select_most_similar(cells(f), cells(g), k).flatten(0, 1)
        dense = against_queue(s, "dense_queue", q.flatten(0, 1), matched, k.mean(1))
        loss = loss.lerp(dense, s.settings["dense_weight"])
    s.minimize(loss, group=partial(sgd_decays_all, s))
    s.ema(momentum=s.recipe.momentum)


def mocov3_step(s: Step) -> None:
    def project(network: str) -> Tensor:
        small = s.recipe.backbone == "tiny-conv"
        encoder = s.encoder(network) if small else s.module(f"{network}.encoder", VIT())
        return each_view(
            s, encoder, mlp(s, f"{network}.projector", heads.SimSiamProjectionHead, THREE)
        )

    def predictor(inputs: int, hidden: int, outputs: int) -> nn.Module:
        head = heads.BYOLPredictionHead(inputs, hidden, outputs)
        head.layers[3].bias = None
        return head

    q = each_view(s, mlp(s, "online.predictor", predictor, HEAD_NAMES), x=project("online"))
    loss = mocov3(q, project("target"), s.recipe.temperature)
    s.minimize(loss, frozen=["online.encoder.patch_embed.proj"], group=partial(sgd_decays_all, s))
    s.ema()


def pixpro_step(s: Step) -> None:
    def project(network: str) -> Tensor:
        maps, head = each_view(s, feature_map(s, network)), usual_head(s, f"{network}.projector")
        return each_view(s, head, x=cells(maps).flatten(0, 1)).unflatten(0, (len(maps), -1))

    x, width = project("online"), s.recipe.projection
    y = propagate(x, s.module("online.transform", nn.Linear(width, width))(x))
    side = round(x.shape[1] ** 0.5)
    pairs = cell_pairs(s.drawn("boxes"), s.drawn("flipped"), side, side, s.settings["reach"])
    assert pairs.any() and not pairs.all()
    s.minimize(pixpro(y, project("target"), pairs))
    s.ema()


def simsiam_step(s: Step) -> None:
    def settle(name: str, group: dict[str, Any]) -> None:
        sgd_decays_all(s, name, group)
        if name.startswith("online.predictor."):
            group["lr"] = s.recipe.lr

    z = each_view(s, s.encoder(), mlp(s, "online.projector", heads.SimSiamProjectionHead, THREE))
    p = each_view(s, mlp(s, "online.predictor", heads.SimSiamPredictionHead, HEAD_NAMES), x=z)
    s.minimize(simsiam(p, z), group=settle)


def expanded(s: Step) -> tuple[Tensor, ...]:
    def expander(inputs: int, hidden: int, outputs: int) -> nn.Module:
        head = heads.BarlowTwinsProjectionHead(inputs, hidden, outputs)
        head.layers[6].bias = None
        return head

    return each_view(s, s.encoder(), mlp(s, "online.projector", expander, THREE)).chunk(2)


class DecayedLars(optim.SGD):
    """As peers.DecayedNormLars, for a group to each tensor."""

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            (w,) = group["params"]
            if w.ndim > 1:
                direction = w.grad + group["weight_decay"] * w
                w.grad, group["weight_decay"] = direction * 1e-3 * w.norm() / direction.norm(), 0
        super().step()


def choose_lars(s: Step) -> None:
    if s.settings["decayed_norm"] and s.recipe.optimizer == "lars" and not s.optimizer:
        s.optimizer = DecayedLars([{"params": [w]} for w in s.weights.values()], momentum=0.9)


def barlow_step(s: Step) -> None:
    choose_lars(s)
    s.minimize(barlow(*expanded(s), s.settings["redundancy"]))


def vicreg_step(s: Step) -> None:
    choose_lars(s)
    weights = (s.settings[name] for name in ("invariance", "variance", "covariance"))
    s.minimize(VICRegLoss(*weights)(*expanded(s)))


rng = np.random.default_rng(1)
TALL, WIDE, CELLS = (12, 5), (6, 20), (4, 6, 5)
QUEUE = F.normalize(torch.tensor(rng.normal(size=(9, 5)))).numpy()
BOXES = np.sort(rng.uniform(0, 28, (6, 2, 2)), 1).reshape(6, 4).astype(np.float32)
FLIPS, PAIRS = np.array([0, 1, 0, 1, 1, 0]), rng.integers(2, size=(2, 6, 6))
SGD, LARS = {"optimizer": "sgd", "lr": 0.05}, {"optimizer": "lars", "lr": 0.3}
GROUPED, SHALLOW = {"queue": 20, "bn_groups": 2}, {"depth": 2, "embed_dim": 16, "batch": 8}
VIT = partial(vit, 16, in_chans=1, embed_dim=16, depth=1, num_heads=2)

# fmt: off
ROWS = [
    Op("head, ending in BatchNorm", [TALL], lambda s, x: s.head(x, 7, 4, layers=3, ending="norm"),
       heads.SimSiamProjectionHead(5, 7, 4), THREE),
    Op("head, ending in affine BatchNorm", [TALL],
       lambda s, x: s.head(x, 7, 4, ending="affine_norm"),
       heads.SimCLRProjectionHead(5, 7, 4), THREE),
    Op("head, GELU on cells", [CELLS], lambda s, x: s.head(x, 7, 4, batch_norm=False, gelu=True),
       timm.layers.Mlp(5, 7, 4)),
    Same("queue", queues, tolerance=1e-6),
    Same("lcg_uniform", lcg, tolerance=0),
    Steered("adam", lambda *_: plait.ADAM(lr=0.1, weight_decay=0.2), optim.Adam),
    Steered("clipping", lambda *_: plait.SGD(
        lr=0.1, weight_decay=0.2, momentum=0, clip_each=0.45, clip_all=0.55), optim.SGD, clip),
    Steered("scheduled decay and groups", lambda layer, curve: plait.ADAMW(
        lr=0.1, weight_decay=0.2, decay_all=True, schedule=curve, decay_schedule=curve, groups=[
            plait.PARAMETER_GROUP(scope=layer / "weight", frozen_steps=3, unscheduled=True),
            plait.PARAMETER_GROUP(scope=layer / "bias", lr_factor=curve)]), optim.AdamW, thaw),

    Op("smoothed_cross_entropy", [TALL, rng.integers(5, size=12)],
       lambda x, y: x.smoothed_cross_entropy(y, 0.2),
       partial(F.cross_entropy, label_smoothing=0.2)),
    Op("ntxent_loss, in tiles", [(1030, 5)],
       lambda z: z.ntxent_loss(0.05), lambda z: NTXentLoss(0.05)(*z.chunk(2))),
    Op("infonce_loss", [TALL, TALL],
       lambda a, b: a.infonce_loss(b, 0.1), partial(infonce, temperature=0.1)),
    Op("moco_loss", [TALL, TALL, QUEUE], plait.moco_loss, partial(moco, temperature=0.2)),
    Op("mocov3_loss", [TALL, TALL],
       lambda q, k: q.mocov3_loss(k, 0.2), partial(mocov3, temperature=0.2)),
    Op("simsiam_loss", [TALL, TALL], plait.simsiam_loss, simsiam),
    Op("negative_cosine", [TALL, TALL],
       plait.negative_cosine, lambda p, z: NegativeCosineSimilarity()(p, z.detach())),
    *(Op(f"barlow_loss, {n} x {d}", [(n, d)] * 2, lambda a, b: a.barlow_loss(b, 0.05),
         partial(barlow, redundancy=0.05)) for n, d in (TALL, WIDE)),
    *(Op(f"vicreg_loss, {n} x {d}", [(n, d)] * 2, plait.vicreg_loss,
         lambda a, b: VICRegLoss()(a, b)) for n, d in (TALL, WIDE)),
    Op("most_similar", [CELLS, CELLS, (4, 6, 3)], plait.most_similar, select_most_similar),
    Op("pixpro_loss", [CELLS, CELLS, CELLS, PAIRS],
       lambda x, g, z, pairs: x.propagate(g).pixpro_loss(z, pairs > 0),
       lambda x, g, z, pairs: pixpro(propagate(x, g), z, pairs)),
    Same("cell_pairs", lambda: (
        evaluate(lambda g: g.constant(BOXES).cell_pairs(g.constant(FLIPS) > 0, 3, 5, 0.9))[0],
        cell_pairs(BOXES, FLIPS, 3, 5, 0.9)), tolerance=0),

    Method("simclr, plain heads", simclr_step, fields=LARS, settings={"plain_heads": 1}),
    Method("infonce", infonce_step),
    Method("moco", moco_step, fields=SGD | {"batch": 8}, settings=GROUPED, steps=3),
    Method("moco, version 1, empty queue", moco_step, fields={"batch": 8, "temperature": 0.07},
           settings=GROUPED | {"linear_head": 1, "empty_queue": 1}, steps=3),
    Method("mocov3", mocov3_step),
    Method("mocov3, vit", mocov3_step, "vit-tiny",
           SGD | {"embed_dim": 16, "depth": 1, "heads": 2, "patch": 4}),
    Method("densecl", moco_step, fields=SGD | SHALLOW, settings=GROUPED | {"dense_weight": 0.3}),
    Method("pixpro", pixpro_step, fields=LARS | SHALLOW),
    Method("byol, plain heads", byol_step, settings={"plain_heads": 1}),
    Method("simsiam", simsiam_step, fields=SGD, settings={"bottleneck": 5}),
    Method("barlow", barlow_step, fields=LARS, settings={"decayed_norm": 0}),
    Method("barlow, its own LARS", barlow_step, fields=LARS),
    Method("vicreg, its own LARS", vicreg_step, fields=LARS),
    Method("vicreg", vicreg_step, settings={"invariance": 20, "variance": 15, "covariance": 2}),
]
# fmt: on
