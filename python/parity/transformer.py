"""The transformer's layers and backbones, beside PyTorch, timm and lightly."""

import os
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import timm
import torch
import torch.nn.functional as F
from lightly.models.utils import get_2d_sincos_pos_embed
from timm.models.vision_transformer import Block
from torch import nn

import plait
from rows import Op, Same, evaluate

SOAK = os.environ.get("PLAIT_SOAK") == "1"
TOKENS, IMAGES = (3, 7, 12), (2, 3, 12, 12)
rng = np.random.default_rng(0)
PRESENT = (np.arange(7) < np.array([[7], [2], [5]])).astype(np.int64)
MASK = (rng.random((5, 37)) < 0.6).astype(np.int64)
MASK[2] = 0
MASKED = (rng.random((2, 9)) < 0.5).astype(np.int64)
KEPT = np.array([[8, 2, 3, 0], [1, 7, -1, -1]])
VIT = {"width": 12, "depth": 2, "heads": 3, "patch": 4}
SWIN = {"width": 4, "depth": 2, "heads": 2, "patch": 2, "window": 4}


class Calling(nn.Module):
    """A module with another forward pass, and random gains, biases and tokens."""

    def __init__(self, module: nn.Module, forward: Any = nn.Module.__call__) -> None:
        super().__init__()
        self.net, self.call = module, forward
        for name, weight in module.named_parameters():
            if weight.ndim == 1 and not name.endswith("bias"):
                nn.init.uniform_(weight, 0.5, 1.5)
            else:
                nn.init.normal_(
                    weight, 0, 1 / weight[0].numel() ** 0.5 if "weight" in name else 0.3
                )

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.call(self.net, *inputs)


def layer(name: str, inputs: Any, ours: Any, *theirs: Any, **options: Any) -> Op:
    names = {"net.": "", "in_proj_": "qkv.", "out_proj": "proj"}
    device = "cpu" if SOAK else "reference"
    return Op(name, inputs, ours, Calling(*theirs), names, device=device, **options)


def vit(size: int = 12, **options: Any) -> Any:
    sizes = {"embed_dim": 12, "depth": 2, "num_heads": 3, "patch_size": 4, "img_size": size}
    return timm.create_model("vit_tiny_patch16_224", num_classes=0, **sizes | options)


def swin(size: Any, **options: Any) -> Any:
    sizes = {"embed_dim": 4, "depths": (2,) * 4, "num_heads": (2, 4, 8, 16), "patch_size": 2}
    settings = {"img_size": size, "window_size": 4, "drop_path_rate": 0, "num_classes": 0}
    return timm.create_model("swin_tiny_patch4_window7_224", **sizes | settings | options)


def with_mask_token(net: Any) -> Any:
    net.mask_token = nn.Parameter(torch.zeros(1, 1, net.embed_dim))
    return net


def embed(net: Any, images: torch.Tensor, masked: torch.Tensor | None) -> torch.Tensor:
    x = net.patch_embed(images)
    return x if masked is None else torch.where(masked.view(*x.shape[:-1], 1), net.mask_token, x)


def vit_blocks(net: Any, images: Any, masked: Any = None, kept: Any = None) -> list[torch.Tensor]:
    """Each block's tokens, the class token first. `kept` has no padding."""
    x, results = net._pos_embed(embed(net, images, masked)), []
    if kept is not None:
        x = x.take_along_dim(F.pad(kept.long() + 1, (1, 0))[..., None], 1)
    for block in net.blocks:
        results.append(x := block(x))
    return results


def vit_tokens(net: Any, *inputs: Any, **options: Any) -> torch.Tensor:
    return net.norm(vit_blocks(net, *inputs, **options)[-1])


def swin_cells(net: Any, images: Any, masked: Any = None) -> torch.Tensor:
    return net.norm(net.layers(embed(net, images, masked))).flatten(1, 2)


def mean_of_kept(net: Any, images: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
    """Each image by itself, which needs no padding."""
    pairs = zip(images, kept, strict=True)
    return torch.cat(
        [vit_tokens(net, x[None], kept=k[k >= 0][None])[:, 1:].mean(1) for x, k in pairs]
    )


def wholly_in_f64(net: Any, images: torch.Tensor) -> torch.Tensor:
    """timm would resample the positions in f32."""
    with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
        return net(images)


def all_tokens(scope: plait.Scope, images: plait.Tensor, **options: Any) -> plait.Tensor:
    features = scope.backbone_features("vit-tiny", images, **VIT | options)
    return features.pooled.reshape((images.shape[0], 1, -1)).concat(features.tokens, 1)


def attention(name: str, shapes: Any, ours: Any = plait.attention, **options: Any) -> Op:
    def theirs(*tensors: torch.Tensor) -> torch.Tensor:
        more = [x if x.is_floating_point() else x.bool() for x in tensors[3:]]
        return F.scaled_dot_product_attention(*tensors[:3], *more, **options)

    return Op(f"attention{name}", shapes, ours, theirs)


def sincos(y_first: bool) -> tuple[np.ndarray, np.ndarray]:
    """lightly works out the frequencies in f32."""
    theirs = get_2d_sincos_pos_embed(16, 5, cls_token=False)
    ours = evaluate(lambda g: g.scope_root().sincos(5, 5, 16, dtype="f64", y_first=y_first))[0]
    return ours, np.roll(theirs, 8, 1) if y_first else theirs


class QuickGelu(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return timm.layers.quick_gelu(x)


def block(**options: Any) -> Block:
    return Block(12, 3, norm_layer=partial(nn.LayerNorm, eps=1e-6), **options)


SELF, CROSS = [(2, 3, 19, 8)] * 3, [(2, 3, 5, 7), (2, 3, 37, 7), (2, 3, 37, 4)]

# fmt: off
ROWS = [
    # ---- Attention ----
    attention("", SELF),
    attention(", causal", SELF, partial(plait.attention, causal=True, scale=0.7),
              is_causal=True, scale=0.7),
    attention(", cross, bias", [*CROSS, (3, 5, 37)], lambda q, k, v, b: q.attention(k, v, bias=b)),
    attention(", a row fully masked", [*CROSS, MASK],
              lambda q, k, v, m: q.attention(k, v, mask=m.cast("bool"))),

    # ---- Layers ----
    layer("layer_norm", [TOKENS], plait.layer_norm, nn.LayerNorm(12)),
    Op("layer_norm, plain", [TOKENS],
       lambda x: x.scope_of().layer_norm(x, affine=False, epsilon=0.1),
       lambda x: F.layer_norm(x, [12], eps=0.1)),
    layer("multi_head, cross, padded", [(3, 4, 12), TOKENS, PRESENT],
          lambda s, x, c, p: s.multi_head(x, 3, memory=c, present=p.cast("bool")),
          nn.MultiheadAttention(12, 3, batch_first=True),
          lambda net, x, c, p: net(x, c, c, key_padding_mask=p == 0)[0]),
    layer("transformer_block, causal", [TOKENS],
          lambda s, x: s.transformer_block(x, 3, mlp_ratio=2, qkv_bias=False, results=4,
                                           activation="quick_gelu",
                                           scores=plait.ATTENTION(causal=True)),
          block(mlp_ratio=2, act_layer=QuickGelu), lambda net, x: net(x, is_causal=True)[:, :4]),
    Same("sincos", lambda: sincos(y_first=False), tolerance=1e-6),
    Same("sincos, y first", lambda: sincos(y_first=True), tolerance=1e-6),

    # ---- Backbones ----
    layer("vit", [IMAGES], lambda s, x: s.backbone("vit-tiny", x, **VIT), vit()),
    layer("vit, registers, other size", [(2, 3, 8, 16)],
          lambda s, x: s.backbone("vit-tiny", x, **VIT, image_size=12, registers=2, layer_scale=1),
          vit(reg_tokens=2, no_embed_class=True, init_values=1, dynamic_img_size=True),
          wholly_in_f64),
    layer("vit, masked, all tokens", [IMAGES, MASKED],
          lambda s, x, m: all_tokens(s, x, masked=m.cast("bool")),
          with_mask_token(vit()), lambda net, x, m: vit_tokens(net, x, m.bool())),
    layer("vit, kept, padded", [IMAGES, KEPT],
          lambda s, x, k: s.backbone("vit-tiny", x, **VIT, kept=k, mean_pooling=True),
          vit(), mean_of_kept),
    layer("vit, no class token", [IMAGES],
          lambda s, x: s.backbone("vit-tiny", x, **VIT, class_token=False),
          vit(class_token=False, global_pool="avg", fc_norm=False)),
    layer("swin, padded windows", [(2, 3, 28, 20)],
          lambda s, x: s.backbone("swin-tiny", x, **SWIN), swin((28, 20))),
]
if SOAK:
    ROWS += [
        layer("swin, masked, other size", [(2, 3, 12, 12), rng.integers(2, size=(2, 36))],
              lambda s, x, m: s.backbone_features("swin-tiny", x, **SWIN, image_size=32,
                                                  masked=m.cast("bool")).tokens,
              with_mask_token(swin(32, strict_img_size=False)),
              lambda net, x, m: swin_cells(net, x, m.bool())),
        *(layer(f"{ours}, full size", [(1, 3, 224, 224)],
                lambda s, x, name=ours: s.backbone(name, x),
                timm.create_model(theirs, num_classes=0, drop_path_rate=0))
          for ours, theirs in [("vit-tiny", "vit_tiny_patch16_224"),
                               ("swin-tiny", "swin_tiny_patch4_window7_224")]),
    ]
# fmt: on
