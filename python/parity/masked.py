"""The masked methods' whole steps, beside transformers' models or formulas on timm's."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from timm.models.vision_transformer import Block
from torch import nn

import plait
from harness import Method, Step
from rows import Op
from transformer import Calling, swin, swin_cells, vit, vit_blocks, vit_tokens, with_mask_token

VIT = {"embed_dim": 12, "depth": 3, "heads": 3, "patch": 4}
DECODER = {"decoder_width": 8, "decoder_depth": 2, "decoder_heads": 2}
rng = np.random.default_rng(0)
TOKENS, MASKED, CODES = (3, 7, 12), rng.integers(2, size=(3, 7)), rng.integers(12, size=(3, 7))
PRESENT = (np.arange(7) < np.array([[7], [4], [5]])).astype(np.int64)


def sincos(width: int, side: int = 4) -> torch.Tensor:
    """In f64, unlike the libraries'; the row "sincos" holds the same table against lightly's."""
    rates = 1e4 ** -(torch.arange(width // 4).double() * 4 / width)
    cell = torch.arange(side * side)[:, None]
    x, y = cell % side * rates, cell // side * rates
    return torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], 1)


def position_table(width: int) -> torch.Tensor:
    return F.pad(sincos(width), (0, 0, 1, 0))[None]


def encoder(s: Step, network: str = "online", masked: bool = False) -> Any:
    net, scope = vit(16, in_chans=s.recipe.channels, depth=3), f"{network}.encoder"
    if plait.Positions(s.recipe.positions) == plait.Positions.SINCOS:
        s.state[f"{scope}.pos_embed"] = position_table(12)
    return s.module(scope, with_mask_token(net) if masked else net)


def head(s: Step, x: torch.Tensor) -> torch.Tensor:
    return F.linear(x, s.state["online.head.weight"], s.state["online.head.bias"])


def patches(images: torch.Tensor, side: int = 4) -> torch.Tensor:
    cut = images.unfold(2, side, side).unfold(3, side, side)
    return cut.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)


class Stack(nn.Module):
    def __init__(self, width: int, depth: int, heads: int) -> None:
        super().__init__()
        norm = partial(nn.LayerNorm, eps=1e-6)
        blocks = (Block(width, heads, qkv_bias=True, norm_layer=norm) for _ in range(depth))
        self.blocks, self.norm = nn.Sequential(*blocks), norm(width)


class Decoder(Stack):
    """For one image, so that nothing is padded."""

    def __init__(self, results: int) -> None:
        super().__init__(8, 2, 2)
        self.embed, self.head = nn.Linear(12, 8), nn.Linear(8, results)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, 8))

    def forward(self, context: Any, places: Any, wanted: torch.Tensor) -> torch.Tensor:
        x = torch.cat([self.embed(context) + places, self.mask_token + sincos(8)[wanted]], 1)
        return self.head(self.norm(self.blocks(x)))[0, context.shape[1] :]


HF_NAMES = {
    "vit.embeddings.patch_embeddings.projection": "encoder.patch_embed.proj",
    "vit.embeddings.position_embeddings": "encoder.pos_embed",
    "vit.embeddings": "encoder",
    "vit.layernorm": "encoder.norm",
    "vit.layers": "encoder.blocks",
    "decoder_layers": "blocks",
    "decoder_pred": "head",
    "decoder_": "",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "attention.o_proj": "attn.proj",
}


def hf_weight(s: Step, name: str) -> torch.Tensor:
    for theirs, ours in HF_NAMES.items():
        name = name.replace(theirs, ours)
    if name == "decoder.pos_embed":
        return position_table(8)
    for part, letter in enumerate("qkv"):
        if (packed := name.replace(f"attention.{letter}_proj", "attn.qkv")) != name:
            return s.state[f"online.{packed}"].chunk(3)[part]
    return s.state[f"online.{name}"]


def mae(s: Step) -> None:
    """transformers keeps the patches with the least noise, so the mask itself serves as that."""
    from transformers import ViTMAEConfig, ViTMAEForPreTraining  # slow, and for this row only

    config = ViTMAEConfig(
        image_size=16, patch_size=4, layer_norm_eps=1e-6, norm_pix_loss=True,
        hidden_size=12, intermediate_size=48, num_hidden_layers=3, num_attention_heads=3,
        decoder_hidden_size=8, decoder_intermediate_size=32, decoder_num_hidden_layers=2,
        decoder_num_attention_heads=2,
    )  # fmt: skip
    net = ViTMAEForPreTraining(config).double()
    s.state["online.encoder.pos_embed"] = position_table(12)
    weights = {name: hf_weight(s, name) for name in net.state_dict()}
    noise = {"noise": s.drawn("mask").double()}
    result = torch.func.functional_call(net, weights, s.drawn("views"), noise)
    s.minimize(result.loss, betas=(0.9, 0.95))


def bernoulli_mae(s: Step) -> None:
    views, mask, net = s.drawn("views"), s.drawn("mask"), encoder(s)
    targets = patches(views)
    decoder, predictions = s.module("online.decoder", Decoder(targets.shape[2])), []
    for view, hidden in zip(views, mask, strict=True):
        kept = (~hidden).nonzero()[:, 0]
        context = vit_tokens(net, view[None], kept=kept[None])
        predictions.append(decoder(context, F.pad(sincos(8)[kept], (0, 0, 1, 0)), hidden))
    s.minimize(F.mse_loss(torch.cat(predictions), targets[mask]), betas=(0.9, 0.95))


def simmim(s: Step) -> None:
    views, mask = s.drawn("views"), s.drawn("mask")
    count, channels, side, _ = views.shape
    if s.recipe.backbone == "swin-tiny":
        net = with_mask_token(swin(side, in_chans=channels))
        cells, stride = swin_cells(s.module("online.encoder", net), views, mask), 16
    else:
        cells, stride = vit_tokens(encoder(s, masked=True), views, mask)[:, 1:], 4
    planes = head(s, cells).unflatten(2, (-1, channels)).permute(0, 3, 2, 1)
    across = round(cells.shape[1] ** 0.5)
    predicted = F.pixel_shuffle(planes.reshape(count, -1, across, across), stride)
    hidden = F.interpolate(mask.view(count, 1, side // s.recipe.patch, -1).double(), side) > 0
    errors = F.l1_loss(predicted[..., :side, :side], views, reduction="none")
    s.minimize(errors.masked_select(hidden).mean())


def beit(s: Step) -> None:
    views, mask = s.drawn("views"), s.drawn("mask")
    codes = torch.cdist(patches(views)[mask], s.state["codebook"]).argmin(1)
    tokens = vit_tokens(encoder(s, masked=True), views, mask)[:, 1:]
    s.minimize(F.cross_entropy(head(s, tokens[mask]), codes))


def data2vec_targets(blocks: list[torch.Tensor]) -> torch.Tensor:
    return F.layer_norm(F.layer_norm(torch.stack(blocks), [12]).mean(0), [12]).detach()


def data2vec(s: Step) -> None:
    views, mask = s.drawn("views"), s.drawn("mask")
    targets = data2vec_targets(vit_blocks(encoder(s, "target"), views)[-2:])[:, 1:]
    predictions = head(s, vit_tokens(encoder(s, masked=True), views, mask)[:, 1:])
    s.minimize(F.smooth_l1_loss(predictions[mask], targets[mask], beta=2))
    s.ema(momentum=s.recipe.momentum)


def ijepa(s: Step) -> None:
    views, net = s.drawn("views"), encoder(s)
    whole = F.layer_norm(vit_tokens(encoder(s, "target"), views)[:, 1:], [12])
    predictor, predictions, targets = s.module("online.predictor", Decoder(12)), [], []
    for i, (listed, blocks) in enumerate(zip(s.drawn("context"), s.drawn("targets"), strict=True)):
        kept = listed[listed >= 0]
        context = vit_tokens(net, views[i : i + 1], kept=kept[None])[:, 1:]
        for block in blocks:
            predictions.append(predictor(context, sincos(8)[kept], block[block >= 0]))
            targets.append(whole[i, block[block >= 0]])
    distance = F.mse_loss if s.settings["distance"] == "l2" else F.smooth_l1_loss
    s.minimize(distance(torch.cat(predictions), torch.cat(targets)))
    s.ema(momentum=np.interp(s.number, [0, s.recipe.steps], [s.recipe.momentum, 1]))


class Sequences(nn.Module):
    """data2vec's student for sequences. At the start, the teacher is the same."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.head = Stack(12, 3, 3), nn.Linear(12, 12)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, 12))

    def forward(self, tokens: Any, positions: Any, masked: Any, present: Any) -> torch.Tensor:
        predictions, targets = [], []
        for x, hidden, length in zip(tokens, masked.bool(), present.sum(1), strict=True):
            seen = (torch.where(hidden[:, None], self.mask_token, x) + positions)[:, :length]
            seen = self.head(self.encoder.norm(self.encoder.blocks(seen)))
            blocks = [self.encoder.blocks[:n]((x + positions)[None, :length]) for n in (2, 3)]
            predictions.append(seen[0, hidden[:length]])
            targets.append(data2vec_targets(blocks)[0, hidden[:length]])
        return F.smooth_l1_loss(torch.cat(predictions), torch.cat(targets), beta=0.5)


def sequences(scope: plait.Scope, tokens: Any, positions: Any, masked: Any, present: Any) -> Any:
    block = plait.TRANSFORMER_BLOCK(present=present.cast("bool"))
    sizes = {"depth": 3, "heads": 3, "top": 2, "beta": 0.5}
    teacher, hidden = scope.copy("teacher"), masked.cast("bool")
    return scope.data2vec_loss(teacher, tokens, hidden, block=block, positions=positions, **sizes)


# fmt: off
ROWS = [
    Op("smooth_l1", [TOKENS], lambda x: x.smooth_l1(0.7),
       lambda x: F.smooth_l1_loss(x, torch.zeros_like(x), reduction="none", beta=0.7)),
    Op("masked_loss", [TOKENS, TOKENS, MASKED], lambda p, t, m: p.masked_loss(t, m.cast("bool")),
       lambda p, t, m: F.mse_loss(p[m == 1], t[m == 1].detach())),
    Op("masked_cross_entropy", [TOKENS, CODES, MASKED],
       lambda x, c, m: x.masked_cross_entropy(c, m.cast("bool")),
       lambda x, c, m: F.cross_entropy(x[m == 1], c[m == 1])),
    Op("data2vec_loss, sequences", [TOKENS, TOKENS[1:], MASKED, PRESENT],
       sequences, Calling(Sequences()), {"net.": ""}, device="reference"),

    Method("mae", mae, fields=VIT | {"channels": 3}, settings=DECODER | {"raw_pixels": 0}),
    Method("mae, Bernoulli, raw pixels", bernoulli_mae, fields=VIT,
           settings=DECODER | {"mask": "bernoulli", "raw_pixels": 1}),
    Method("simmim", simmim, fields=VIT | {"channels": 3}, settings={"mask_cell": 8}),
    Method("simmim, Swin", simmim, "swin-tiny", settings={"mask_cell": 8},
           fields={"embed_dim": 4, "depth": 2, "heads": 2, "patch": 2, "height": 24, "width": 24}),
    Method("beit", beit, fields=VIT | {"channels": 3, "positions": "learned"}),
    Method("data2vec", data2vec, fields=VIT, settings={"top_blocks": 2}),
    Method("ijepa", ijepa, fields=VIT, settings=DECODER),
    Method("ijepa, L2", ijepa, fields=VIT, settings=DECODER | {"distance": "l2", "targets": 2}),
]
# fmt: on
