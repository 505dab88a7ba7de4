"""Convolutional layers, blocks and backbones, and variable selection.

PLAIT_SOAK=1 adds the backbones at their published sizes, on the CPU.
"""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import timm
import torch
import torch.nn.functional as F
from timm.models._efficientnet_blocks import InvertedResidual, SqueezeExcite
from torch import nn
from torchvision.models.efficientnet import FusedMBConv, FusedMBConvConfig

import peers
import plait
from rows import TOLERANCES, Measure, Op, Same, evaluate, named, worst

rng = np.random.default_rng(0)
IMAGES, MAPS = (2, 3, 9, 7), (3, 8, 6, 5)
WIDE = np.append(rng.normal(0, 4, 56), [-3, 0, 3, 6]).reshape(6, 10)  # with every corner
TIED = -rng.integers(1, 4, IMAGES).astype(float)  # and below the zeros of any padding
GAPPED = np.pad(rng.normal(size=(33, 40)), [(0, 0), (0, 16)], constant_values=np.nan)
FUSED_NAMES = {
    "block.0.0": "conv_exp",
    "block.0.1": "bn1",
    "block.1.0": "conv_pwl",
    "block.1.1": "bn2",
}

# Compiles nothing. The C tests hold the back ends against the reference device.
Formula = partial(Op, device="reference")


# ---- Layers ----


def separable(activation: type[nn.Module], norm: bool, multiplier: int, **shape: int) -> nn.Module:
    inner = IMAGES[1] * multiplier
    layers = OrderedDict(
        conv_dw=nn.Conv2d(IMAGES[1], inner, 3, groups=IMAGES[1], bias=not norm, **shape),
        bn1=nn.BatchNorm2d(inner) if norm else nn.Identity(),
        act1=activation(),
        conv_pw=nn.Conv2d(inner, 5, 1, bias=not norm),
        bn2=nn.BatchNorm2d(5) if norm else nn.Identity(),
        act2=activation(),
    )
    return nn.Sequential(layers)


def both_stages(activation: str, norm: bool = True) -> dict[str, Any]:
    settings = {"activation": activation, "norm": norm}
    return {f"{s}_{k}": v for s in ("depthwise", "pointwise") for k, v in settings.items()}


def separable_silu(scope: plait.Scope, x: plait.Tensor) -> plait.Tensor:
    scope.set("training", 0)
    return scope.separable(x, 5, stride=2, **both_stages("silu"))


def fused_mbconv(expansion: int, stride: int, channels: int) -> nn.Module:
    config = FusedMBConvConfig(expansion, 3, stride, MAPS[1], channels, 1)
    return FusedMBConv(config, 0, partial(nn.BatchNorm2d, eps=1e-3))


def gemm_past_nan() -> tuple[Any, Any]:
    a, b, c = rng.normal(size=(5, 9)), rng.normal(size=(9, 7)), np.full((5, 7), np.nan)
    ours = evaluate(lambda g: plait.gemm(*map(g.constant, (a, b, c)), beta=0))[0]
    return ours, torch.addmm(*map(torch.tensor, (c, a, b)), beta=0)


def drop_path() -> tuple[Any, Any]:
    """timm is handed the rows that Plait keeps."""
    x = rng.normal(size=(64, 2, 3))
    ours = evaluate(lambda g: (g / "block").drop_path(g.constant(x), 0.3))[0]
    kept = torch.tensor(ours[:, :1, :1] != 0)
    with mock.patch.object(torch.Tensor, "bernoulli_", lambda mask, _: mask.copy_(kept)):
        return ours, timm.layers.DropPath(0.3)(torch.tensor(x))


class Selection(nn.Linear):
    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        x = rows[:, : self.in_features]
        return x * super().forward(x).softmax(-1)


class GatedResidual(nn.Module):
    """One network for each group, run one by one on that group's part of the weights."""

    def __init__(self, groups: int, inputs: int, hidden: int, width: int) -> None:
        super().__init__()

        def grouped(inputs: int, outputs: int) -> nn.Module:
            return nn.Conv2d(groups * inputs, groups * outputs, 1, groups=groups)

        self.groups, self.norm = groups, nn.GroupNorm(groups, groups * width)
        self.fc1, self.fc2 = grouped(inputs, hidden), grouped(hidden, 2 * width)
        self.skip = grouped(inputs, width) if inputs != width else None
        nn.init.uniform_(self.norm.weight, 0.5, 1.5)
        nn.init.uniform_(self.norm.bias, -0.3, 0.3)

    def forward(self, a: torch.Tensor, group: int = 0) -> torch.Tensor:
        def part(layer: Any) -> list[torch.Tensor]:
            weight, bias = (p.chunk(self.groups)[group] for p in (layer.weight, layer.bias))
            return [weight.flatten(1) if weight.ndim > 1 else weight, bias]

        y = F.glu(F.linear(F.elu(F.linear(a, *part(self.fc1))), *part(self.fc2)))
        y = y + (F.linear(a, *part(self.skip)) if self.skip else a)
        return F.layer_norm(y, y.shape[-1:], *part(self.norm))


class GatedSelection(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.width = width
        self.selector = GatedResidual(1, width, hidden, width)
        self.variables = GatedResidual(width, 1, hidden, hidden)

    def forward(self, rows: torch.Tensor) -> Any:
        x = rows[:, : self.width]
        g = self.selector(x).softmax(-1)
        return sum(g[:, [j]] * self.variables(x[:, [j]], j) for j in range(self.width))


def resizing(mode: str, antialias: bool = False) -> Op:
    """One side shrinks and the other grows."""
    return Formula(
        f"resize, {mode}" + ", antialiased" * antialias,
        [IMAGES],
        lambda x: x.resize(4, 17, mode=mode, antialias=antialias),
        partial(F.interpolate, size=(4, 17), mode=mode, antialias=antialias),
    )


def filling(fill: str, initialise: Callable[[torch.Tensor], Any]) -> Same:
    def both() -> tuple[Any, Any]:
        peer = nn.Conv2d(32, 200, 3)
        initialise(peer.weight)
        graph, store = plait.Graph(), plait.Store()
        (graph / "c").convolution(graph.input("x", "f32", (1, 32, 3, 3)), 200, fill=fill).output(
            "y"
        )
        graph.compile(store, device="reference")
        deciles = np.linspace(0.1, 0.9, 9)
        return tuple(np.quantile(w, deciles) for w in (store["c.weight"], peer.weight.detach()))

    return Same(f"initialiser {fill}", both, tolerance=0.02)


@dataclass
class Tight(Op):
    """Holds the f64 value to 1e-12."""

    def measures(self) -> Iterator[Measure]:
        for m in super().measures():
            yield m._replace(limit=1e-12) if m.what == "f64 value" else m


# ---- Backbones ----


def timm_resnet(name: str, width: int, depth: int, **shared: Any) -> nn.Module:
    """timm's stem is 64 wide whatever the stages are, so a narrower one is fitted afterwards."""
    sizes = {"layers": [depth] * 4} if depth else {}
    net = timm.create_model(
        name, channels=[(width or 64) << i for i in range(4)], **sizes, **shared
    )
    if width:
        net.conv1, net.bn1 = (
            nn.Conv2d(shared["in_chans"], width, 7, 2, 3, bias=False),
            nn.BatchNorm2d(width),
        )
        first = net.layer1[0]
        first.conv1 = narrowed(first.conv1, width)
        if first.downsample[0].out_channels == width:
            first.downsample = None
        else:
            first.downsample[0] = narrowed(first.downsample[0], width)
    return net


def narrowed(conv: Any, inputs: int) -> nn.Module:
    return nn.Conv2d(inputs, conv.out_channels, conv.kernel_size, 1, conv.padding, bias=False)


def timm_convnext(width: int, depth: int, **shared: Any) -> nn.Module:
    sizes = {"depths": [depth] * 4} if depth else {}
    dims = [(width or 96) << i for i in range(4)]
    return timm.create_model("convnext_tiny", dims=dims, **sizes, **shared)


def timm_mobile(name: str, multiplier: float, depth: int, **shared: Any) -> nn.Module:
    builders = timm.models.efficientnet
    build = builders._gen_mobilenet_v1 if "mobile" in name else builders._gen_efficientnetv2_s
    net = build(name, multiplier or 1.0, **shared)
    if depth:
        net.blocks = nn.Sequential(*(stage[:depth] for stage in net.blocks))
    return net


def peer_of(name: str, channels: int, small: bool, width: int = 0, depth: int = 0) -> nn.Module:
    shared = {"in_chans": channels, "num_classes": 0}
    if name == "convnext-tiny":
        return timm_convnext(width, depth, patch_size=1 if small else 4, **shared)
    if name.startswith("resnet"):
        net = timm_resnet(name, width, depth, **shared)
        if small:
            net.conv1 = nn.Conv2d(channels, net.conv1.out_channels, 3, 1, 1, bias=False)
            net.maxpool = nn.Identity()
        return net
    variant, stem = ("mobilenetv1_100", 32) if name == "mobilenet" else ("efficientnetv2_s", 24)
    net = timm_mobile(variant, width / stem, depth, **shared)
    net.conv_stem.stride = (1, 1) if small else (2, 2)
    return net


@dataclass
class Backbone:
    """Features in training, every gradient, and the running statistics, with random gains."""

    backbone: str
    shape: tuple[int, ...]
    stem: str
    sizes: Mapping[str, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"backbone {self.backbone}, " + (f"{self.stem} stem" if self.sizes else "in full")

    def ours(self, scope: plait.Scope, images: plait.Tensor) -> plait.Tensor:
        return scope.backbone(self.backbone, images, stem=self.stem, **self.sizes)

    def peer(self) -> nn.Module:
        net = peer_of(self.backbone, self.shape[1], self.stem == "small", **self.sizes)
        for name, values in net.state_dict().items():
            if values.ndim == 1:
                centred = name.endswith(("bias", "running_mean"))
                values.uniform_(*((-0.3, 0.3) if centred else (0.5, 1.5)))
        return net

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        device = "reference" if self.sizes else "cpu"
        row = Op(self.name, [self.shape], self.ours, self.peer(), device=device)
        for what, error in row.errors("f64").items():
            yield Measure(f"f64 {what}", error, TOLERANCES["f64"])


@dataclass
class Start:
    """Each state's first root mean square, in standard errors from timm's."""

    backbone: str
    sizes: Mapping[str, int]

    @property
    def name(self) -> str:
        return f"backbone {self.backbone}, initial"

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        graph, store = plait.Graph(), plait.Store()
        images = graph.input("x", "f32", (2, 3, 32, 32))
        (graph / "net").backbone(self.backbone, images, stem="large", **self.sizes).output("y")
        graph.compile(store, device="reference")
        distances = []
        for name, state in named(
            peer_of(self.backbone, 3, False, **self.sizes), "net.", {}
        ).items():
            ours, theirs = np.linalg.norm(store[name]), float(state.detach().norm())
            distances.append(abs(np.log((ours + 1e-30) / (theirs + 1e-30))) * state.numel() ** 0.5)
        yield Measure("deviations", worst(distances), 5)


BACKBONES = ["resnet18", "resnet34", "resnet50", "convnext-tiny", "efficientnetv2-s", "mobilenet"]

# fmt: off
ROWS = [
    Op("relu6", [WIDE], plait.relu6, F.relu6),
    Op("elu", [WIDE], plait.elu, F.elu),
    Op("hardswish", [WIDE], plait.hardswish, F.hardswish),
    Op("gelu_tanh", [WIDE], plait.gelu_tanh, partial(F.gelu, approximate="tanh")),
    Op("quick_gelu", [WIDE], plait.quick_gelu, timm.layers.activations.quick_gelu),
    Op("softmax", [WIDE], plait.softmax, partial(F.softmax, dim=-1)),
    Formula("gemm", [(9, 8), (7, 9), (5, 7)],
            lambda a, b, c: a[:, :5].gemm(b, c, alpha=0.7, beta=-2,
                                          transpose_a=True, transpose_b=True),
            lambda a, b, c: torch.addmm(c, a[:, :5].T, b.T, alpha=0.7, beta=-2)),
    Same("gemm, beta 0", gemm_past_nan),
    Same("drop_path", drop_path),
    filling("kaiming", nn.init.kaiming_normal_),
    filling("kaiming_out", partial(nn.init.kaiming_normal_, mode="fan_out")),
    filling("xavier", nn.init.xavier_uniform_),
    filling("normal", partial(nn.init.trunc_normal_, std=0.02)),
    Formula("convolution, grouped and dilated", [MAPS],
            lambda s, x: s.convolution(x, 6, padding=2, dilation=2, groups=2),
            nn.Conv2d(8, 6, 3, padding=2, dilation=2, groups=2)),
    Formula("transposed_convolution", [MAPS],
            lambda s, x: s.transposed_convolution(x, 6, stride=2, padding=1, output_padding=1,
                                                  groups=2),
            nn.ConvTranspose2d(8, 6, 3, 2, 1, 1, groups=2)),
    Same("transposed_convolution's initialiser", lambda: peers.initial_weights(
        lambda s, x: s.transposed_convolution(x, 200), (1, 32, 3, 3),
        nn.ConvTranspose2d(32, 200, 3)), tolerance=0.02),

    Op("max_pool, with ties", [TIED], partial(plait.max_pool, kernel=3, stride=2, padding=1),
       partial(F.max_pool2d, kernel_size=3, stride=2, padding=1)),
    Formula("average_pool", [IMAGES], partial(plait.average_pool, padding=1),
            partial(F.avg_pool2d, kernel_size=2, padding=1)),
    Formula("adaptive_pool", [IMAGES],
            lambda x: x.adaptive_pool(4, 10), lambda x: F.adaptive_avg_pool2d(x, (4, 10))),
    resizing("nearest"),
    *(resizing(mode, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)),

    Tight("separable, SiLU at inference", [IMAGES], separable_silu,
          separable(nn.SiLU, True, 1, stride=2, padding=1).eval()),
    Formula("separable, HardSwish, no norm", [IMAGES],
            lambda s, x: s.separable(x, 5, padding=0, dilation=2, multiplier=2,
                                     **both_stages("hardswish", norm=False)),
            separable(nn.Hardswish, False, 2, dilation=2)),
    Formula("fused_mbconv", [MAPS], lambda s, x: s.fused_mbconv(x, 8), fused_mbconv(4, 1, 8),
            FUSED_NAMES),
    Formula("fused_mbconv, no expansion", [MAPS],
            lambda s, x: s.fused_mbconv(x, 4, expansion=1, stride=2), fused_mbconv(1, 2, 4),
            FUSED_NAMES | {"conv_exp": "conv"}),
    Formula("mbconv, with squeeze_excite", [MAPS],
            lambda s, x: s.mbconv(x, 8, kernel=5, expansion=2, squeeze=0.5),
            InvertedResidual(8, 8, 5, exp_ratio=2, act_layer=nn.SiLU, se_layer=SqueezeExcite,
                             norm_layer=partial(nn.BatchNorm2d, eps=1e-3))),
    Op("variable_selection", [GAPPED],
       lambda s, x: s.variable_selection(x, 40).selected, Selection(40, 40)),
    Formula("variable_selection, gated", [GAPPED[:, 35:43]],
            lambda s, x: s.variable_selection(x, 5, hidden=6).selected, GatedSelection(5, 6)),

    Backbone("resnet18", (2, 1, 28, 28), "small", {"width": 2}),
    Backbone("resnet34", (3, 3, 40, 33), "large", {"width": 2}),
    Backbone("resnet50", (3, 3, 40, 33), "large", {"width": 2}),
    Backbone("convnext-tiny", (2, 1, 28, 28), "small", {"width": 4, "depth": 1}),
    Backbone("convnext-tiny", (2, 3, 40, 33), "large", {"width": 4}),
    Backbone("efficientnetv2-s", (3, 3, 40, 33), "large", {"width": 2, "depth": 2}),
    Backbone("mobilenet", (2, 1, 28, 28), "small", {"width": 2}),
    Start("resnet50", {"depth": 1}),
    Start("convnext-tiny", {"width": 16, "depth": 1}),
    Start("efficientnetv2-s", {"width": 8, "depth": 1}),
    Start("mobilenet", {"width": 8, "depth": 1}),
]
# fmt: on

if os.environ.get("PLAIT_SOAK") == "1":
    ROWS += [Backbone(name, (3, 3, 64, 64), "large") for name in BACKBONES]
