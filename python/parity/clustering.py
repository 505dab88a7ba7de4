"""Prototypes, Sinkhorn, k-means and the methods made of them, beside lightly and scikit-learn."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightly.loss import DINOLoss, IBOTPatchLoss, KoLeoLoss, MSNLoss, SwaVLoss
from lightly.loss.swav_loss import sinkhorn
from lightly.models.modules.heads import DINOProjectionHead, MSNProjectionHead, SwaVProjectionHead
from lightly.models.utils import normalize_weight, select_most_similar
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from torch import Tensor, nn

import plait
from harness import Method, Step
from peers import HEAD_NAMES, cosine
from rows import Op, Same
from transformer import embed, swin, swin_cells, vit, with_mask_token

warnings.filterwarnings("ignore", ".*weight_norm` is deprecated", FutureWarning)  # in lightly

rng = np.random.default_rng(0)
COSINES, COUNTED = rng.uniform(-1, 1, (2, 6, 11)), np.array([1, 0, 1, 1, 0, 1])
BLOBS = (rng.normal(size=(2101, 6)) @ rng.normal(size=(6, 6)) + 30).astype(np.float32)
CPU = plait.COMPILE(device="cpu")


@contextmanager
def in_f64() -> Iterator[None]:
    """lightly keeps its sums and temperatures in the default type."""
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    return -(probabilities * logits.log_softmax(-1)).sum(-1)


# ---- The parts ----


def frozen(name: str, inputs: Any, ours: Any, theirs: Any, device: str = "reference") -> Op:
    """For a result without a gradient: the last input weighs it, so that there is one to find."""
    return Op(
        name,
        inputs,
        lambda *x: ours(*x[:-1]) * x[-1],
        lambda *x: theirs(*x[:-1]).detach() * x[-1],
        device=device,
    )


def tiled_codes(z: Any, c: Any, counted: Any = None, **options: Any) -> Any:
    z, c = z.l2_normalize(), c.l2_normalize()
    mask = {} if counted is None else {"counted": counted.cast("bool")}
    centre = plait.sinkhorn_centre(z, c, **mask, **options)
    codes = ((z @ c.transpose() - centre) * 20).softmax().stop_gradient()
    return codes if counted is None else codes * counted.cast(z.dtype).reshape((-1, 1))


def counted_codes(scores: Tensor, counted: Tensor, rounds: int = 3) -> Tensor:
    return torch.zeros_like(scores).index_put((counted > 0,), sinkhorn(scores[counted > 0], rounds))


def cosines(z: Tensor, c: Tensor) -> Tensor:
    return F.normalize(z, dim=-1) @ F.normalize(c).T


@in_f64()
def dino_loss(student: Tensor, teacher: Tensor, centre: Tensor) -> Tensor:
    loss = DINOLoss(len(centre))
    loss.center = centre.detach().view(1, 1, -1)
    return loss(list(teacher.detach()), list(student), epoch=0)


def tiled_dino_loss(z: Any, c: Any, zt: Any, ct: Any, centre: Any) -> Any:
    z, c, zt, ct = (x.l2_normalize() for x in (z, c, zt, ct))
    return plait.multi_crop_loss(z, c, plait.prototype_targets(zt, ct, c, centre=centre), 0.1)


def kmeans(what: str) -> tuple[Any, Any]:
    centres, labels = plait.kmeans(BLOBS, 7, start=BLOBS[:7], rounds=5, compile=CPU)
    theirs = KMeans(7, init=BLOBS[:7], max_iter=5, tol=0).fit(BLOBS.astype(np.float64))
    return (
        (labels, theirs.labels_)
        if what == "labels"
        else (centres - 30, theirs.cluster_centers_ - 30)
    )


def whiten() -> tuple[Any, Any]:
    theirs = PCA(4, whiten=True, svd_solver="full").fit_transform(BLOBS.astype(np.float64))
    return plait.whiten(BLOBS, 4, compile=CPU), theirs


# ---- The networks ----


def crops(s: Step) -> list[Tensor]:
    names = ["views", "local_views"] if s.recipe.local_views else ["views"]
    return [view for name in names for view in s.drawn(name).split(s.recipe.batch)]


def transformer_tokens(
    s: Step, network: str, x: Tensor, masked: Any = None, kept: Any = None
) -> Any:
    """timm's ViT, but for the positions, which timm resamples in f32."""
    r, side = s.recipe, s.recipe.height // s.recipe.patch
    net = vit(r.height, in_chans=1, dynamic_img_size=True, init_values=r.layer_scale or None,
              reg_tokens=r.registers, no_embed_class=r.registers > 0)  # fmt: skip
    net = s.module(f"{network}.encoder", net if masked is None else with_mask_token(net))
    patches, table = embed(net, x, masked), net.pos_embed
    grid = table[:, -side * side :].mT.unflatten(2, (side, side))
    grid = F.interpolate(grid, patches.shape[1:3], mode="bicubic", antialias=True)
    x = patches.flatten(1, 2) + grid.flatten(2).mT
    if kept is not None:
        x = x.take_along_dim(kept.long()[..., None], 1)
    first = (
        torch.cat([net.cls_token, net.reg_token], 1)
        if r.registers
        else net.cls_token + table[:, :1]
    )
    x = net.norm(net.blocks(torch.cat([first.expand(len(x), -1, -1), x], 1)))
    return x[:, 0], x[:, 1 + r.registers :]


def encode(s: Step, network: str, x: Tensor, **masks: Any) -> tuple[Tensor, Tensor]:
    """The pooled features and the tokens."""
    if s.recipe.backbone == "vit-tiny":
        return transformer_tokens(s, network, x, **masks)
    if s.recipe.backbone == "tiny-conv":
        cells = s.encoder(network)[:-1](x)
        return cells.flatten(1), cells.flatten(2).mT
    net = swin(s.recipe.height, in_chans=1, depths=(1,) * 4, strict_img_size=False)
    cells = swin_cells(s.module(f"{network}.encoder", net), x)
    return cells.mean(1), cells


def dino_head(s: Step, network: str, name: str) -> Callable[[Tensor], Tensor]:
    """lightly's, whose last layer has weight normalisation with a fixed gain of 1."""
    r, norm = s.recipe, bool(s.settings["head_norm"])
    places = {"0.": "fc1.", "1.": "bn1.", "3.": "fc2.", "4.": "bn2.", "6.": "fc3."}
    places = places if norm else {"0.": "fc1.", "2.": "fc2.", "4.": "fc3."}

    def scores(x: Tensor) -> Tensor:
        head = DINOProjectionHead(x.shape[-1], r.hidden, r.projection, 2, batch_norm=norm).double()
        layers = nn.ModuleDict({"layers": head.layers})
        s.module(f"{network}.{name}", layers, {f"layers.{i}": n for i, n in places.items()})
        prototypes = s.state[f"{network}.prototypes.{name}.weight"]
        head.last_layer._parameters["weight_v"] = prototypes
        head.last_layer.weight_g.data = torch.ones(len(prototypes), 1).double()
        return head(x.flatten(0, -2)).unflatten(0, x.shape[:-1])

    return scores


# ---- DINO and its kin ----


def epoch_of(s: Step) -> int:
    return int(s.number // (s.recipe.image_count // s.recipe.batch))


def lightly_dino(s: Step) -> DINOLoss:
    o = s.settings
    ramp = o["first_teacher_temperature"], o["teacher_temperature"], int(o["temperature_epochs"])
    return DINOLoss(int(o["prototypes"]), *ramp, s.recipe.temperature, o["centre_momentum"])


def teacher_temperature(s: Step) -> float:
    ramp, epoch = lightly_dino(s).teacher_temp_schedule, epoch_of(s)
    return float(ramp[epoch] if epoch < len(ramp) else s.settings["teacher_temperature"])


def other_views(students: list[Any], teachers: list[Any], loss: Callable[..., Tensor]) -> Tensor:
    pairs = [(v, g) for v, g in product(range(len(students)), range(len(teachers))) if v != g]
    return torch.stack([loss(students[v], teachers[g]) for v, g in pairs]).mean()


def image_loss(s: Step, pooled: list[Tensor], teacher_pooled: list[Tensor]) -> Tensor:
    student = [dino_head(s, "online", "projector")(y) for y in pooled]
    teacher = [dino_head(s, "target", "projector")(y) for y in teacher_pooled]
    if s.settings["balance"] == "sinkhorn":
        codes = sinkhorn(torch.cat(teacher), 3, teacher_temperature(s)).split(s.recipe.batch)
        return other_views(
            student, codes, lambda x, p: F.cross_entropy(x / s.recipe.temperature, p)
        )
    loss = lightly_dino(s)
    loss.center = s.state["image.centre"].view(1, 1, -1)
    value = loss(teacher, student, epoch_of(s))
    s.state["image.centre"] = loss.center.flatten()
    return value


def patch_loss(s: Step, tokens: Tensor, teacher_tokens: Tensor, mask: Tensor) -> Tensor:
    o, name = s.settings, "projector" if s.settings["shared_head"] else "patch_projector"
    assert mask.any()
    student = dino_head(s, "online", name)(tokens[mask])
    teacher = dino_head(s, "target", name)(teacher_tokens[mask])
    if o["balance"] == "sinkhorn":
        weights = (mask / mask.sum(1, keepdim=True).clamp(min=1))[mask] / len(mask)
        codes = sinkhorn(teacher, 3, teacher_temperature(s))
        return cross_entropy(student / s.recipe.temperature, codes) @ weights
    loss = IBOTPatchLoss(teacher.shape[1], teacher_temperature(s), s.recipe.temperature,
                         center_momentum=o["centre_momentum"])  # fmt: skip
    loss.center.center = s.state["patch.centre"][None]
    value = loss(teacher, student, mask[:, None])
    s.state["patch.centre"] = loss.center.value[0]
    return value


def region_loss(s: Step, regions: list[Tensor], teacher_regions: list[Tensor]) -> Tensor:
    student = [dino_head(s, "online", "region_projector")(x) for x in regions]
    teacher = [dino_head(s, "target", "region_projector")(x) for x in teacher_regions]
    centre = s.state["region.centre"]
    targets = [((t - centre) / teacher_temperature(s)).softmax(-1) for t in teacher]
    mean = torch.cat(teacher).mean((0, 1))
    s.state["region.centre"] = mean.lerp(centre, s.settings["centre_momentum"])

    def loss(ours: Any, theirs: Any) -> Tensor:
        matched = select_most_similar(ours[0], *theirs)
        return cross_entropy(ours[1] / s.recipe.temperature, matched).mean()

    pairs = [list(zip(*p, strict=True)) for p in [(regions, student), (teacher_regions, targets)]]
    return other_views(*pairs, loss)


def frozen_prototypes(s: Step) -> list[str]:
    return ["online.prototypes"] if epoch_of(s) < s.settings.get("frozen_epochs", 0) else []


def dino_update(s: Step, loss: Tensor) -> None:
    def group(_: str, settings: dict[str, Any]) -> None:
        settings["weight_decay"] *= cosine(s.number, s.recipe.steps, 1, s.settings["decay_growth"])

    s.minimize(
        loss,
        frozen_prototypes(s),
        lambda w: nn.utils.clip_grad_norm_(w, s.settings["clip_each"]),
        group,
    )
    s.ema()


@in_f64()
def distil(s: Step) -> None:
    method, views, count = s.recipe.method, crops(s), int(s.settings["global_views"])
    masked = method in {"ibot", "dinov2"}
    masks = [{"masked": m} for m in s.drawn("mask").chunk(count)] if masked else []
    masks += [{}] * (len(views) - len(masks))
    student = [encode(s, "online", x, **m) for x, m in zip(views, masks, strict=True)]
    teacher = [encode(s, "target", x) for x in views[:count]]
    (pooled, tokens), (teacher_pooled, teacher_tokens) = (
        map(list, zip(*side, strict=True)) for side in (student, teacher)
    )
    loss = image_loss(s, pooled, teacher_pooled)
    if masked:
        seen = patch_loss(s, torch.cat(tokens[:count]), torch.cat(teacher_tokens), s.drawn("mask"))
        s.results["patch_loss"] = seen * s.settings["patch_weight"]
        loss = loss + s.results["patch_loss"]
    if method == "dinov2":
        s.results["koleo"] = sum(KoLeoLoss()(y) for y in pooled[:count])
        loss = loss + s.settings["koleo_weight"] * s.results["koleo"]
    if method == "esvit":
        s.results["region_loss"] = region_loss(s, tokens, teacher_tokens)
        loss = (loss + s.results["region_loss"]) / 2
    dino_update(s, loss)


def off_centre(s: Step) -> None:
    for name, centre in s.state.items():
        if name.endswith(".centre"):
            centre.uniform_(-0.1, 0.1)


@in_f64()
def msn(s: Step) -> None:
    r, o, (whole, anchor, *local) = s.recipe, s.settings, crops(s)

    def project(network: str, x: Tensor, **masks: Any) -> Tensor:
        y = encode(s, network, x, **masks)[0]
        head = MSNProjectionHead(y.shape[1], r.hidden, r.projection)
        names = {"0.": "fc1.", "1.": "bn1.", "3.": "fc2.", "4.": "bn2.", "6.": "fc3."}
        return s.module(f"{network}.projector", head, {f"layers.{i}": n for i, n in names.items()})(
            y
        )

    z = [project("online", anchor, kept=s.drawn("kept")), *(project("online", x) for x in local)]
    inputs = (torch.cat(z), project("target", whole), s.state["online.prototypes.weight"],
              o["teacher_temperature"] / r.temperature)  # fmt: skip
    weighted, plain = (MSNLoss(r.temperature, 3, w)(*inputs) for w in (o["entropy_weight"], 0))
    s.results["imbalance"] = (weighted - plain) / o["entropy_weight"]
    dino_update(s, weighted)


# ---- SwAV, DeepCluster and JEM ----


def swav_queue(s: Step, name: str, z: Tensor) -> Tensor:
    """The features that count in this step. `z` then goes over the oldest."""
    keys, count = s.state[f"{name}.keys"], s.state[f"{name}.count"]
    held = keys[: int(count) if epoch_of(s) >= s.settings["queue_delay"] else 0].clone()
    keys[(count + torch.arange(len(z))) % len(keys)] = z.detach()
    count += len(z)
    return held


@in_f64()
def swav(s: Step) -> None:
    r, prototypes = s.recipe, s.state["online.prototypes.weight"]
    normalize_weight(prototypes)
    features = [encode(s, "online", x)[0] for x in crops(s)]
    head = SwaVProjectionHead(features[0].shape[1], r.hidden, r.projection)
    z = [F.normalize(s.module("online.projector", head, HEAD_NAMES)(y)) for y in features]
    queued = None
    if s.settings["queue"]:
        queued = [swav_queue(s, f"queue{i + 1}", z[i]) @ prototypes.T for i in range(2)]
    scores = [x @ prototypes.T for x in z]
    rounds = 3000 if s.settings["sinkhorn_tolerance"] else 3
    loss = SwaVLoss(r.temperature, rounds, s.settings["epsilon"])(scores[:2], scores[2:], queued)
    s.minimize(loss, frozen_prototypes(s))


def classifier(s: Step, name: str, features: Tensor) -> Tensor:
    return F.linear(features, s.state[f"online.{name}.weight"], s.state[f"online.{name}.bias"])


def labelled(clusters: int) -> Callable[[Step], None]:
    return lambda s: s.state["clusters.labels"].random_(clusters)


def deepcluster(s: Step) -> None:
    labels = s.state["clusters.labels"][s.inputs["indices"]].long()
    logits = classifier(s, "classifier.cluster", s.encoder()(s.drawn("views")))
    s.minimize(F.cross_entropy(logits, labels))


def deepercluster(s: Step) -> None:
    subs, turns = int(s.settings["sub_clusters"]), s.drawn("rotations")
    labels = s.state["clusters.labels"][s.inputs["indices"]].long()
    views = [x.rot90(int(k), (1, 2)) for x, k in zip(s.drawn("views"), turns, strict=True)]
    y, supers = s.encoder()(torch.stack(views)), labels // subs * 4 + turns
    within = classifier(s, "classifier.sub", y).unflatten(1, (-1, subs))[range(len(y)), supers]
    s.results["super_loss"] = F.cross_entropy(classifier(s, "classifier.super", y), supers)
    s.minimize(s.results["super_loss"] + F.cross_entropy(within, labels % subs))


def jem(s: Step) -> None:
    o, buffer, slots = s.settings, s.state["buffer.images"], s.drawn("slots").flatten()
    assert len(slots.unique()) == len(slots)

    def logits(x: Tensor) -> Tensor:
        for layer in (f"online.encoder.conv{i}" for i in range(1, 5)):
            x = F.conv2d(x, s.state[f"{layer}.weight"], s.state[f"{layer}.bias"], 2, 1).relu()
        return classifier(s, "classifier", x.flatten(1))

    x = torch.where(s.drawn("restart") < o["restart"], 2 * s.drawn("fresh") - 1, buffer[slots])
    for noise in s.drawn("sampler_noise").split(s.recipe.batch):
        (slope,) = torch.autograd.grad(-logits(x.requires_grad_()).logsumexp(1).sum(), x)
        x = (x - o["sampler_rate"] * slope + o["sampler_noise"] * noise).detach()
    buffer[slots] = x
    data = logits(s.drawn("views") + o["data_noise"] * s.drawn("data_noise"))
    real, made = -data.logsumexp(1), -logits(x).logsumexp(1)
    s.results["energy_gap"] = gap = real.mean() - made.mean()
    energies = o["energy_weight"] * gap + o["energy_penalty"] * (real**2 + made**2).mean()
    s.minimize(F.cross_entropy(data, s.inputs["labels"].long()) + energies)


# An epoch is one step here, so the schedules move and the prototypes thaw.
CROPS = {"local_views": 2, "local_crop": 8, "image_count": 4, "momentum": 0.9}
VIT = CROPS | {"embed_dim": 12, "depth": 2, "heads": 3, "patch": 4}
SWIN = CROPS | {"embed_dim": 4, "depth": 1, "heads": 2, "patch": 2, "height": 32, "width": 32}
UPDATE = {"prototypes": 7, "decay_growth": 10, "clip_each": 0.5}
DINO = UPDATE | {
    "teacher_temperature": 0.07,
    "temperature_epochs": 3,
    "frozen_epochs": 1,
    "head_norm": 0,
}
MASKS = DINO | {"mask_probability": 0.7, "patch_weight": 0.8}

# fmt: off
ROWS = [
    frozen("sinkhorn", [COSINES, COSINES.shape], plait.sinkhorn,
           lambda x: torch.stack([sinkhorn(m) for m in x]), "cpu"),
    frozen("sinkhorn, to a tolerance", [COSINES[0], (6, 11)],
           lambda x: x.sinkhorn(epsilon=0.2, rounds=1000, tolerance=1e-12),
           lambda x: sinkhorn(x, 1000, 0.2)),
    frozen("sinkhorn, some rows", [COSINES[0], COUNTED, (6, 11)],
           lambda x, m: x.sinkhorn(counted=m.cast("bool")) * m.cast(x.dtype).reshape((-1, 1)),
           counted_codes),
    frozen("sinkhorn_centre", [(6, 5), (11, 5), (6, 11)], tiled_codes,
           lambda z, c: sinkhorn(cosines(z, c))),
    frozen("sinkhorn_centre, checked", [(6, 5), (11, 5), COUNTED, (6, 11)],
           lambda z, c, m: tiled_codes(z, c, m, rounds=5, checked=True),
           lambda z, c, m: counted_codes(cosines(z, c), m, 5)),
    Op("dino_loss", [COSINES[0], COSINES[1], COSINES[0, 0]],
       lambda x, t, c: plait.dino_loss(x, t, centre=c),
       lambda x, t, c: dino_loss(x.expand(2, -1, -1), t[None], c)),
    Op("multi_crop_loss", [(5, 3, 8), (37, 8), (2, 3, 8), (37, 8), rng.uniform(-0.1, 0.1, 37)],
       tiled_dino_loss,
       lambda z, c, zt, ct, centre: dino_loss(cosines(z, c), cosines(zt, ct), centre)),
    Op("koleo_loss", [(9, 5)], plait.koleo_loss, lambda x: KoLeoLoss()(x)),
    Same("kmeans, labels", lambda: kmeans("labels")),
    Same("kmeans, centres", lambda: kmeans("centres"), tolerance=1e-4),
    Same("whiten", whiten, tolerance=1e-4),

    Method("swav step", swav, fields=CROPS, settings={"prototypes": 7, "frozen_epochs": 1}),
    Method("swav step, queue, tolerance", swav, fields=CROPS | {"local_views": 0}, steps=4,
           settings={"prototypes": 7, "queue": 10, "queue_delay": 2, "epsilon": 0.3,
                     "sinkhorn_tolerance": 1e-13, "sinkhorn_rounds": 3000}),
    # Before the head's BatchNorm, a bias has no gradient but rounding, which Adam would magnify.
    Method("msn step", msn, "vit-tiny", VIT | {"optimizer": "sgd"},
           UPDATE | {"entropy_weight": 2, "mask_ratio": 0.15}),
    Method("dino step", distil, "vit-tiny", VIT, DINO, off_centre, steps=3),
    Method("dino step, one global view", distil, "tiny-conv", CROPS,
           DINO | {"global_views": 1, "head_norm": 1}, off_centre),
    Method("ibot step", distil, "vit-tiny", VIT, MASKS, off_centre),
    Method("dinov2 step", distil, "vit-tiny", VIT | {"registers": 4}, MASKS),
    Method("dinov2 step, shared head, centre", distil, "vit-tiny", VIT,
           MASKS | {"shared_head": 1, "balance": "centre"}, off_centre),
    Method("esvit step", distil, "swin-tiny", SWIN | {"local_crop": 16}, DINO, off_centre),
    Method("deepcluster step", deepcluster, settings={"clusters": 5}, prepare=labelled(5)),
    Method("deepercluster step", deepercluster, fields={"batch": 8},
           settings={"coarse_clusters": 2, "sub_clusters": 3}, prepare=labelled(6)),
    Method("jem step", jem, settings={"buffer": 10, "restart": 0.4, "sampler_steps": 3}, steps=3),
]
# fmt: on
