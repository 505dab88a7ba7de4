"""Augmentation beside torchvision and Pillow, and random draws beside SciPy and torchvision."""

import colorsys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import torch
import torchvision.transforms.v2.functional as tv
from PIL import Image
from scipy import stats
from sklearn.datasets import load_sample_image
from torchvision.transforms import v2

import plait
from rows import NUMPY_TYPES, TOLERANCES, Measure, Same, relative

rng = np.random.default_rng(0)
PIXELS, GREY = rng.random((4, 3, 20, 27)), rng.random((4, 1, 20, 27))
PIXELS[:, :, 0] = PIXELS[:, :1, 0]  # grey pixels have no hue
FACTORS, TURNS = np.array([0, 0.6, 1.3, 1.9]), np.array([-0.5, -0.1, 0.05, 0.4])
BOXES = np.array([[0, 0, 27, 20], [3, 2, 8, 6], [5, 1, 26, 19], [26, 4, 27, 20]])
CORNERS = np.array([[0, 0], [-2, 3], [20, -1], [9, 12]])
ORDERS = np.array(list(permutations(range(4))))
JITTER = [tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue]
RED_WEIGHT = 1e-4  # torchvision weighs red by 0.2989, not 0.299
OPERATIONS = [*v2.RandAugment._AUGMENTATION_SPACE, "Invert"]


def run(build: Callable[[plait.Graph], Any], device: str = "reference") -> np.ndarray:
    graph = plait.Graph()
    build(graph).output("y")
    plan = graph.compile(plait.Store(), device=device)
    plan.step()
    return np.array(plan["y"])


def photographs(side: int) -> np.ndarray:
    """Two real ones, u8 [2, 3, side, side * 3 / 2]."""
    images = [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]
    resized = [np.array(image.resize((side * 3 // 2, side))) for image in images]
    return np.stack(resized).transpose(0, 3, 1, 2).copy()


@dataclass
class Step:
    """Plait on the batch, and torchvision on each image with its own amounts."""

    name: str
    ours: Callable[..., plait.Tensor]
    theirs: Callable[..., torch.Tensor]
    arrays: list[np.ndarray]
    tolerance: float = 0

    def measures(self) -> Iterator[Measure]:
        images, *amounts = self.arrays
        samples = zip(torch.tensor(images), *(a.tolist() for a in amounts), strict=True)
        expected = torch.stack([self.theirs(*sample) for sample in samples])
        for dtype, device in (("f64", "reference"), ("f32", "cpu")):
            arrays = [a.astype(NUMPY_TYPES[dtype]) if a.dtype == float else a for a in self.arrays]
            ours = run(lambda g, a=arrays: self.ours(*map(g.constant, a)), device)
            yield Measure(dtype, relative(ours, expected), max(TOLERANCES[dtype], self.tolerance))


@dataclass
class Levels:
    """8-bit images. Rounding may move a level by one, or pick the next pixel at a tie."""

    name: str
    both: Callable[[], tuple[Any, Any]]  # ours in [0, 1], and theirs
    differing: float  # the largest share of any one image that may be further off than ...
    slack: int = 1  # ... this; a second operation can double the first one's rounding

    def measures(self) -> Iterator[Measure]:
        ours, theirs = self.both()
        gaps = np.abs(np.round(ours * 255) - np.asarray(theirs, float))
        yield Measure("share that differs", (gaps > 0).mean(), 0.01)
        yield Measure("by more", (gaps > self.slack).mean((1, 2, 3)).max(), self.differing)


@dataclass
class Distribution:
    """Kolmogorov and Smirnov's distance for each column, against its 0.1% limit."""

    name: str
    both: Callable[[], tuple[Any, Any]]

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        ours, theirs = (np.asarray(x, float).reshape(len(x), -1) for x in self.both())
        distance = stats.ks_2samp(ours, theirs, method="asymp").statistic.max()
        yield Measure("distance", distance, 1.95 * (1 / len(ours) + 1 / len(theirs)) ** 0.5)


# ---- Single steps ----


def resized(x: torch.Tensor, box: list[int], size: list[int], antialias: bool = True) -> Any:
    left, top, right, bottom = map(int, box)
    return tv.resized_crop(x, top, left, bottom - top, right - left, size, antialias=antialias)


def resize_row(height: int, width: int, antialias: bool) -> Step:
    return Step(
        f"resized_crop, {height} x {width}" + ("" if antialias else ", plain"),
        lambda x, boxes: x.resized_crop(boxes, height, width, antialias=antialias),
        partial(resized, size=[height, width], antialias=antialias),
        [PIXELS, BOXES],
    )


def jittered(x: torch.Tensor, amounts: list[float], places: list[float]) -> torch.Tensor:
    for step in np.argsort(places):
        x = JITTER[step](x, amounts[step])
    return x


def turned(x: torch.Tensor, turns: float) -> torch.Tensor:
    hue, saturation, value = np.vectorize(colorsys.rgb_to_hsv)(*x.numpy())
    return torch.tensor(
        np.stack(np.vectorize(colorsys.hsv_to_rgb)((hue + turns) % 1, saturation, value))
    )


def jitter_row(name: str, images: np.ndarray) -> Step:
    amounts = np.c_[rng.uniform(0.2, 1.8, (24, 3)), rng.uniform(-0.5, 0.5, 24)]
    arrays = [np.tile(images, (6, 1, 1, 1)), amounts, ORDERS]
    return Step(name, plait.colour_jitter, jittered, arrays, 3 * RED_WEIGHT)


def pillow_resize() -> Iterator[Measure]:
    images = photographs(426)
    ours = run(lambda g: g.constant(images).clean_view(crop="resized", height=61, width=37), "cpu")
    for x, y in zip(images, ours, strict=True):
        theirs = Image.fromarray(x.transpose(1, 2, 0)).resize((37, 61), Image.Resampling.BILINEAR)
        yield Measure("levels", np.abs(y.transpose(1, 2, 0) * 255 - np.array(theirs)).max(), 2)


@dataclass
class Measured:
    name: str
    measures: Callable[[], Iterator[Measure]]


def operate(x: torch.Tensor, name: str, magnitude: float) -> torch.Tensor:
    peer = v2.RandAugment()
    return peer._apply_image_or_video_transform(x, name, magnitude, peer.interpolation, peer._fill)


def every_operation(channels: int, device: str) -> tuple[np.ndarray, torch.Tensor]:
    magnitudes = [0, 0.27, 0.13, 9.7, 5.2, 21, 0.53, 0.71, 0.63, 0.81, 5, 0.6, 0, 0, 0]
    cases = [(i, m) for i, m in enumerate(magnitudes) for m in (m, -m if i < 10 else m // 2)]
    images = np.tile(photographs(32)[:, :channels] // 4 * 3 + 20, (len(magnitudes), 1, 1, 1))
    images[-5, 0] = 77  # a flat channel can be neither stretched nor equalised
    images[-3, 0] = 77
    kinds, amounts = np.array([c[0] for c in cases], np.int32), np.array([c[1] for c in cases])
    ours = run(lambda g: plait.apply_operations(*map(g.constant, (images, kinds, amounts))), device)
    pairs = zip(torch.tensor(images), cases, strict=True)
    return ours, torch.stack([operate(x, OPERATIONS[i], m) for x, (i, m) in pairs])


def mixed(peer: Any, params: dict[str, Any]) -> torch.Tensor:
    return peer.transform(torch.tensor(PIXELS), {"labels": None, "batch_size": 4, **params})


# ---- Pipelines, from Plait's own draws ----


def uniforms(name: str, views: int, samples: int, count: int, call: int = 0) -> np.ndarray:
    def build(g: plait.Graph) -> plait.Tensor:
        index = g.draw_index(views, (views * samples, count))
        return [(g / "augment" / name).random_uniform("f64", index) for _ in range(call + 1)][-1]

    return run(build)


def policy(name: str, size: int, **changes: Any) -> dict[str, Any]:
    return asdict(plait.augment_policy(name, size, size)) | changes


def byol_pipeline() -> tuple[np.ndarray, torch.Tensor]:
    images = np.tile(photographs(60), (6, 1, 1, 1))
    means, stds = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    options = policy("byol", 48, dtype="f64", means=means, stds=stds)
    ours, boxes, flipped = (
        run(lambda g, f=field: getattr(g.constant(images).augment_views(2, **options), f), device)
        for field, device in (("images", "cpu"), ("boxes", "reference"), ("flipped", "reference"))
    )
    index = (np.tile(np.arange(12), 2) * 256 + np.arange(24) // 12)[:, None] * 256 + [5, 6]
    common = run(lambda g: (g / "augment").random_uniform("f64", g.constant(index)))
    jitter, grey = uniforms("jitter", 2, 12, 7), uniforms("grey", 2, 12, 1)
    views = []
    for i, (blurs, sigma, inverts) in enumerate(uniforms("finish", 2, 12, 3)):
        x = resized(torch.tensor(images[i % 12] / 255), boxes[i], [48, 48])
        x = tv.horizontal_flip(x) if flipped[i] else x
        if jitter[i, 0] < 0.8:
            amounts = [*(0.6 + 0.8 * common[i]), 0.8 + 0.4 * jitter[i, 1], 0.2 * jitter[i, 2] - 0.1]
            x = jittered(x, amounts, jitter[i, 3:])
        x = tv.rgb_to_grayscale(x, 3) if grey[i] < 0.2 else x
        x = tv.gaussian_blur(x, [5, 5], [0.1 + 1.9 * sigma]) if blurs < (1, 0.1)[i // 12] else x
        x = tv.solarize(x, 0.5) if inverts < (0, 0.2)[i // 12] else x
        views.append(tv.normalize(x, means, stds))
    return ours, torch.stack(views)


def automatic(kind: str) -> tuple[np.ndarray, torch.Tensor]:
    images = np.tile(photographs(20), (100, 1, 1, 1))
    options = {"crop": "centre", "flip": 0, "jitter": 0, "automatic": kind}
    ours = run(lambda g: g.constant(images).augment(1, **options), "cpu")
    at_random = kind == "random"
    peer = v2.RandAugment() if at_random else v2.AutoAugment(v2.AutoAugmentPolicy(kind))
    views = list(torch.tensor(images))
    for step in range(2):
        choices = uniforms("choice", 1, 200, 1, step if at_random else 0)[:, 0]
        for i, (chance, sign) in enumerate(uniforms("operation", 1, 200, 2, step)):
            if at_random:
                name, probability, level = OPERATIONS[int(choices[i] * 14)], 1, 9
            else:
                name, probability, level = peer._policies[int(choices[i] * 25)][step]
            scale, signed = peer._AUGMENTATION_SPACE[name]
            levels = scale(31 if at_random else 10, 20, 30)
            magnitude = 0 if levels is None else float(levels[level])
            if chance < probability:
                views[i] = operate(
                    views[i], name, -magnitude if signed and sign < 0.5 else magnitude
                )
    return ours, torch.stack(views)


# ---- Distributions ----

DRAWS = 4000


def blank(g: plait.Graph, height: int, width: int) -> plait.Tensor:
    return g.scalar("f32", 0).broadcast((DRAWS, 1, height, width))


def crop_boxes(
    height: int, width: int, least: float, most: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    options = {"crop": "resized", "min_area": least, "max_area": most, "height": 4, "width": 4}
    x1, y1, x2, y2 = run(lambda g: blank(g, height, width).augment_views(1, **options).boxes).T
    peer, image = v2.RandomResizedCrop(4, (least, most)), [torch.zeros(1, height, width)]
    theirs = [list(peer.make_params(image).values()) for _ in range(DRAWS)]
    return np.c_[y1, x1, y2 - y1, x2 - x1], np.array(theirs)


def cutmix_shares() -> tuple[np.ndarray, list[float]]:
    ours = run(lambda g: (g / "mix").random_cutmix(blank(g, 16, 32), blank(g, 1, 1), 1).shares)
    peer, image = v2.CutMix(), [torch.zeros(1, 1, 16, 32)]
    return ours, [peer.make_params(image)["lam_adjusted"] for _ in range(DRAWS)]


def many_views(image: torch.Tensor, peer: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    """Views of one image, with nothing known of the draws behind them."""
    plain = {"dtype": "f64", "crop": "centre", "flip": 0, "jitter": 0} | options
    ours = run(lambda g: g.constant(image).broadcast((DRAWS, *image.shape)).augment(1, **plain))
    return ours.round(3), torch.stack([peer(image) for _ in range(DRAWS)]).numpy().round(3)


def jittered_views() -> tuple[np.ndarray, np.ndarray]:
    """Pixels that clip, so that the order matters. A difference shows what one pixel would hide."""
    image = torch.tensor([[[0.95, 0.1]], [[0.6, 0.05]], [[0.1, 0.4]]]).double()
    strengths = {"brightness": 0.8, "contrast": 1.2, "saturation": 0.6, "hue": 0.2}
    peer = v2.RandomApply([v2.ColorJitter(**strengths)], 0.8)
    both = many_views(image, peer, jitter=0.8, random_order=True, **strengths)
    return tuple(np.c_[x.reshape(DRAWS, -1), np.ptp(x, 1)[:, 0]] for x in both)


def blurred_views() -> tuple[np.ndarray, np.ndarray]:
    impulse = torch.zeros(1, 3, 3).double()
    impulse[0, 1, 1] = 1
    return many_views(impulse, v2.RandomApply([v2.GaussianBlur(5)], 0.7), blur=0.7, taps=5)


def shifted_views() -> tuple[np.ndarray, np.ndarray]:
    ramp = torch.linspace(0.1, 1, 12).view(1, 3, 4).double()
    return many_views(ramp, v2.RandomCrop(2, 1), crop="random", padding=1, height=2, width=2)


def mixup_shares() -> tuple[np.ndarray, list[float]]:
    """Rounded, since many of torchvision's, in f32, are exactly 1."""
    ours = run(lambda g: (g / "mix").random_mixup(blank(g, 1, 1), blank(g, 1, 1), 0.2).shares)
    peer = v2.MixUp(alpha=0.2)
    return ours.round(4), np.round([peer.make_params([])["lam"] for _ in range(DRAWS)], 4)


def drawn(draw: Callable[..., plait.Tensor], *parameters: float) -> np.ndarray:
    return run(lambda g: draw(g / "draw", "f64", g.iota("i64", 5 * DRAWS), *parameters))


def quantiles(distribution: Any) -> np.ndarray:
    return distribution.ppf((np.arange(10 * DRAWS) + 0.5) / (10 * DRAWS))


TIES = rng.integers(5, size=(3, 40, 2)).astype(float)
TIES[0, ::7] = np.nan

# fmt: off
ROWS = [
    resize_row(12, 15, True), resize_row(3, 4, True), resize_row(31, 40, True),
    resize_row(7, 30, False),
    Measured("resized_crop beside Pillow", pillow_resize),
    Step("crop", lambda x, at: x.crop(at, 9, 10), lambda x, at: tv.crop(x, at[1], at[0], 9, 10),
         [PIXELS, CORNERS]),
    Step("centre_crop", lambda x: x.centre_crop(15, 20), lambda x: tv.center_crop(x, [15, 20]),
         [PIXELS]),
    Step("clean_view, centre_crop",
         lambda x: x.clean_view(dtype=x.dtype, crop="centre", height=13, width=26),
         lambda x: tv.center_crop(x, [13, 26]), [PIXELS]),
    Step("mirror", plait.mirror, lambda x, flip: tv.horizontal_flip(x) if flip else x,
         [PIXELS, FACTORS > 1]),
    Step("adjust_brightness", plait.adjust_brightness, tv.adjust_brightness, [PIXELS, FACTORS]),
    Step("adjust_brightness, gains", plait.adjust_brightness,
         lambda x, gains: torch.cat([*map(tv.adjust_brightness, x[:, None], gains)]),
         [PIXELS, rng.uniform(0, 2, (4, 3))]),
    Step("adjust_contrast", plait.adjust_contrast, tv.adjust_contrast, [PIXELS, FACTORS],
         RED_WEIGHT),
    Step("adjust_saturation", plait.adjust_saturation, tv.adjust_saturation, [PIXELS, FACTORS],
         RED_WEIGHT),
    Step("adjust_hue", plait.adjust_hue, tv.adjust_hue, [PIXELS, TURNS], 1e-6),  # theirs is in f32
    Step("adjust_hue beside colorsys", plait.adjust_hue, turned, [PIXELS, TURNS]),
    jitter_row("colour_jitter, all 24 orders", PIXELS),
    jitter_row("colour_jitter, one channel", GREY),
    Step("greyscale", plait.greyscale, lambda x: tv.rgb_to_grayscale(x, 3), [PIXELS],
         2 * RED_WEIGHT),
    Step("solarize", plait.solarize, tv.solarize, [PIXELS, FACTORS / 2]),
    Step("solarize, at the threshold", plait.solarize, tv.solarize,
         [(PIXELS * 4).round() / 4, np.array([0, 0.25, 0.75, 1])]),
    Step("gaussian_blur", lambda x, sigmas: x.gaussian_blur(sigmas, 23),
         lambda x, sigma: tv.gaussian_blur(x, [23, 23], [sigma]), [PIXELS, FACTORS + 0.1]),
    Levels("apply_operations", partial(every_operation, 3, "cpu"), 0.002),
    Levels("apply_operations, one channel", partial(every_operation, 1, "reference"), 0.002),
    Same("mixup", lambda: (run(lambda g: g.constant(PIXELS).mixup(0.3)),
                           mixed(v2.MixUp(), {"lam": 0.3}))),
    Same("cutmix", lambda: (
        run(lambda g: g.constant(PIXELS).cutmix(g.constant(BOXES[[2] * 4]))),
        mixed(v2.CutMix(), {"box": BOXES[2].tolist()}))),
    Same("augment, BYOL's policy", byol_pipeline, 3 * RED_WEIGHT),
    *(Levels(f"augment, {kind} operations", partial(automatic, kind), 0.05, 2)
      for kind in ("random", "imagenet", "cifar10", "svhn")),

    Distribution("random resized crops", partial(crop_boxes, 50, 70, 0.08)),
    Distribution("random resized crops that fail", partial(crop_boxes, 100, 30, 0.35)),
    Distribution("random resized crops, local", partial(crop_boxes, 50, 70, 0.05, 0.4)),
    Distribution("random crops", shifted_views),
    Distribution("random colour jitter", jittered_views),
    Distribution("random blur", blurred_views),
    Distribution("random_mixup", mixup_shares),
    Distribution("random_uniform", lambda: (drawn(plait.random_uniform), quantiles(stats.uniform))),
    Distribution("random_cutmix", cutmix_shares),
    Distribution("random_normal", lambda: (drawn(plait.random_normal), quantiles(stats.norm))),
    *(Distribution(f"random_beta, {a} and {b}",
                   lambda a=a, b=b: (drawn(plait.random_beta, a, b), quantiles(stats.beta(a, b))))
      for a, b in ((0.2, 0.2), (1, 1), (0.5, 7))),
    Same("argsort", lambda: (run(lambda g: g.constant(TIES).argsort(1)),
                             torch.tensor(TIES).argsort(dim=1, stable=True))),
    Same("cumsum", lambda: (run(lambda g: g.constant(PIXELS).cumsum(-2)),
                            torch.tensor(PIXELS).cumsum(-2))),
]
# fmt: on
