"""CLIP: the tokenizer and the loss against open_clip's, and the model against transformers'.

PLAIT_SOAK=1 also tokenizes every character of Unicode, and many more random texts.
"""

import html.entities
import json
import os
import random
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ftfy
import numpy as np
import open_clip
import torch
import torch.nn.functional as F
import transformers as hf
from safetensors import safe_open
from safetensors.torch import load_file

import plait
from augmentation import Measured
from harness import Method, Step
from rows import TOLERANCES, Measure, Op, relative
from weights import HF_VIT, VIT, Export, Import, shaken

SOAK = bool(os.environ.get("PLAIT_SOAK"))
REFERENCE = plait.COMPILE(device="reference")

# ---- The tokenizer ----

CAPTIONS = [
    "",
    "A photo of a CAT, sitting on 2 mats... isn't it? We've 12,345.6 (they'll go)!'s",
    "caf\xe9 cafe\u0301 \xc5ngstr\xf6m \u212b na\xefve Stra\xdfe \u1e9e q\u0307\u0323",
    "\u039f\u0394\u03a5\u03a3\u03a3\u0395\u03a5\u03a3 \u03a3 \u0391\u03a3.\u0391",
    "\u732b\u306e\u5199\u771f\u3002\u4e00\u53ea\u732b \uace0\uc591\uc774 \u1100\u1161\u11a8",
    "\u0642\u0637\u0629 \u092c\u093f\u0932\u094d\u0932\u0940 \u0e41\u0e21\u0e27 \u0663\xbd\u2167",
    "\U0001f600\U0001f44d\U0001f3fd \U0001f468\u200d\U0001f469\u200d\U0001f467 \u2764\ufe0f!",
    "R&amp;D &amp;amp;amp;lt;b&gt; &eacute;&EACUTE; &#233;&#xE9;&#x1F600; &#146;s &notit; &copy x",
    "it&rsquo;s\n<b>it&rsquo;s</b> &amp;amp;amp; &nbsp;&#0;&#1;&#xD800;&#59;&#99999999999;",
    "\u201cIt\u2019s \u2018fine\u2019\u201d \u02bcs \x93quoted\x94 \u2014 \u2026",
    "\ufb01ne o\ufb03ce \u0132ssel \u01c4 \ufb05 \u0149 \xe6 \u0153",
    "\uff23\uff2c\uff29\uff30\u3000\uff11\uff12\uff01 \uff8a\uff9f\uff9d \uffe5\uff06amp;",
    "a<start_of_text>b <END_OF_TEXT> c !<end_of_text> <|endoftext|>",
    "\ufeff tabs\tand\r\nlines\u2028\xa0\x1b[1;31mred\x1b[0m\x00\x7f ",
    "a\u0345b \u03b1\u0345 \u0130stanbul \u041c\u0438\u0440",
    "word " * 100,
    "a" * 301 + " " + "ab" * 200 + " " + "!" * 99,
]
PIECES = [
    *"abestdmlrv ABST'''&&&##;;;<>x0129.!-\n\t\x1b[",
    *"\xe9\xdf\u0301\u0323\u0327\u03a3\u03c3\u0130\u2019\u201c\ufb01\uff21\uff06\uff9e\uff76\x85\x92",
    *"\u1100\u1161\u11a8\uac00\u732b\u200d\ufeff\U0001f600\xa0\xb2\u0bc6\u0bbe\u0958\u0f71\u0f72",
    *["amp", "lt", "AMP", "eacute", "SZLIG", "not", "the", "ing", "<end_of_text>", "&#", "'re"],
]


@cache
def our_tokenizer() -> plait.Tokenizer:
    return plait.Tokenizer(open_clip.tokenizer.default_bpe())


def same_ids(texts: Iterable[str], contexts: Iterable[int] = (77,)) -> Iterator[Measure]:
    texts, differing = list(texts), []
    for context in contexts:
        ours, theirs = our_tokenizer()(texts, context), open_clip.tokenize(texts, context).numpy()
        differing += [texts[i] for i in np.flatnonzero((ours != theirs).any(1))]
    examples = f" {differing[:5]!a}" * bool(differing)
    yield Measure(f"of {len(texts)} texts, differing{examples}", len(differing), 0)


def same_ids_unrepaired(texts: Callable[[], Iterable[str]]) -> Iterator[Measure]:
    """ftfy would take some of these for mojibake."""
    with patch.object(ftfy, "fix_text", partial(ftfy.fix_text, fix_encoding=False)):
        yield from same_ids(texts())


def random_texts() -> Iterator[str]:
    draw = random.Random(0)
    for _ in range(100_000 if SOAK else 2000):
        yield "".join(draw.choices(PIECES, k=draw.randrange(20)))


def entities() -> Iterator[str]:
    for name in list(html.entities.html5)[:: 1 if SOAK else 7]:
        yield f"a&{name}b &{name.upper()} \n<&{name}"
    yield from (f"a&#{number};b" for number in range(0x180))


def characters() -> Iterator[str]:
    """Those that both Python and utf8proc know: Unicode 15 has them."""
    for c in map(chr, range(0, 0x110000, 1 if SOAK else 61)):
        if unicodedata.category(c) not in ("Cn", "Co", "Cs"):
            yield f"a{c}b {c}{c}!"


# ---- The model ----

HF_TEXT = {"vocab_size": 20, "max_position_embeddings": 6, "hidden_size": 8, "bos_token_id": None}
HF_TEXT |= {"intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
HF_VISION = HF_VIT | {"image_size": 16, "intermediate_size": 64}
TEXT = {"vocabulary": 20, "context": 6, "text_width": 8, "text_depth": 2, "text_heads": 2}
SIZES = {"channels": 3, "embed_dim": 16, "depth": 2, "heads": 2, "patch": 4}


def clip_model(activation: str = "quick_gelu", end: int = 19) -> Any:
    config = hf.CLIPConfig(
        text_config=HF_TEXT | {"hidden_act": activation, "eos_token_id": end},
        vision_config=HF_VISION | {"hidden_act": activation},
        projection_dim=8,
    )
    return hf.CLIPModel(config).double().eval()


def random_tokens(count: int, end: int = 19) -> torch.Tensor:
    tokens = torch.randint(4, 19, (count, 6), dtype=torch.int32)
    tokens[torch.arange(count), torch.randint(1, 6, (count,))] = end
    return tokens


def their_names(step: Step) -> dict[str, torch.Tensor]:
    """Views of the states, as transformers names and shapes them."""
    renames = {
        "online.": "",
        "encoder.": "vision_model.",
        "text.": "text_model.",
        "image_projection": "visual_projection",
        "cls_token": "embeddings.class_embedding",
        "patch_embed.proj": "embeddings.patch_embedding",
        "token_embed": "embeddings.token_embedding.weight",
        "pos_embed": "embeddings.position_embedding.weight",
        "vision_model.norm_pre": "vision_model.pre_layrnorm",
        "vision_model.norm": "vision_model.post_layernorm",
        "text_model.norm": "text_model.final_layer_norm",
        "blocks": "encoder.layers",
        ".norm": ".layer_norm",
        "attn.proj": "self_attn.out_proj",
    }
    found = {}
    for name, weight in step.weights.items():
        for ours, theirs in renames.items():
            name = name.replace(ours, theirs)
        if "attn.qkv" in name:
            for part, rows in zip("qkv", weight.chunk(3), strict=True):
                found[name.replace("attn.qkv", f"self_attn.{part}_proj")] = rows
        else:
            found[name] = weight.squeeze() if weight.ndim == 3 else weight
    return found


def clip(s: Step) -> None:
    """The cap is open_clip's: the scale is clamped between two steps."""
    tokens, scale = s.inputs["tokens"], s.state["online.logit_scale"]
    scale.data.clamp_(max=np.log(100))
    inputs = {"input_ids": tokens, "pixel_values": s.drawn("views"), "return_loss": True}
    out = torch.func.functional_call(clip_model(), their_names(s), (), inputs)
    nearest = tokens[out.logits_per_image.argmax(1)]
    s.results["top1"] = (nearest == tokens).all(1).double().mean()
    s.results["logit_scale"] = scale.detach().exp()
    s.minimize(out.loss, betas=(0.9, 0.98), eps=1e-6)


def over_the_cap(s: Step) -> None:
    s.state["online.logit_scale"].data.fill_(5)


class Captioned(Method):
    def batch(self, r: plait.Recipe) -> dict[str, torch.Tensor]:
        return super().batch(r) | {"tokens": random_tokens(3)[[0, 1, 2, 1]]}


@dataclass
class Travel:
    """From a CLIPModel's file into Plait, and from Plait's export back into transformers."""

    name: str
    activation: str = "quick_gelu"
    end: int = 0

    def recipe(self, path: Path) -> plait.Recipe:
        """All but the heads comes from the file."""
        info = plait.weights_describe(path)
        side = info.image_size
        r = plait.recipe_defaults("clip", info.backbone, channels=3, height=side, width=side)
        settings = {name: getattr(info, name, usual) for name, usual in TEXT.items()}
        settings |= {"activation": self.activation.replace("_", "-"), "end_token": self.end}
        sizes = {"embed_dim": info.width, "depth": info.depth, "patch": info.patch, "heads": 2}
        return replace(r, **sizes, projection=info.projection, precision="f64", settings=settings)

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        model = clip_model(self.activation, self.end or 19)
        for name, values in model.state_dict().items():
            values.copy_(shaken(name, values))
        graph, store, fates = plait.Graph(), plait.Store(), set()
        with TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            r = self.recipe(path := Path(folder, "model.safetensors"))
            graph.recipe_step(r)
            (graph / "online").import_weights(store, path, report=lambda f, *_: fates.add(f.name))
            plait.recipe_export_clip(r, store, path)
            config = json.loads(safe_open(path, "pt").metadata()["transformers.config"])
            again = hf.CLIPModel(hf.CLIPConfig(**config)).double().eval()
            again.load_state_dict(load_file(path), strict=True)
        assert fates == {"LOADED"}, fates

        images = torch.randint(256, (5, 3, 1, 1)) * torch.rand(5, 3, 16, 16)
        images, tokens = images.to(torch.uint8), random_tokens(4, self.end or 19)
        mean, std = (torch.tensor(x, dtype=torch.float64)[:, None, None] for x in (r.mean, r.std))
        assert (r.mean, r.std) == (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        with torch.no_grad():
            out, back = (m(tokens, (images.double() / 255 - mean) / std) for m in (model, again))
        seen = plait.recipe_project_images(r, store, images, compile=REFERENCE)
        read = plait.recipe_project_texts(r, store, tokens, compile=REFERENCE)
        classes = plait.recipe_zero_shot(r, store, images, tokens, [1, 0, 2, 1], compile=REFERENCE)
        means = torch.stack([out.text_embeds[rows].mean(0) for rows in ([1], [0, 3], [2])])
        expected = (out.image_embeds @ F.normalize(means).T).argmax(1).numpy()
        yield Measure("images", relative(seen, out.image_embeds), 1e-6)  # they are floats
        yield Measure("texts", relative(read, out.text_embeds), 1e-6)
        yield Measure("other classes", (classes != expected).sum(), 0)
        error = relative(back.logits_per_image, out.logits_per_image)
        yield Measure("exported logits", error, TOLERANCES["f64"])


def clip_loss(images: torch.Tensor, texts: torch.Tensor, scale: torch.Tensor) -> Any:
    return open_clip.ClipLoss()(F.normalize(images), F.normalize(texts), scale)


# fmt: off
ROWS: list[Any] = [
    Measured("clip tokenizer, captions", lambda: same_ids(CAPTIONS, (2, 9, 77, 500))),
    Measured("clip tokenizer, entities", lambda: same_ids_unrepaired(entities)),
    Measured("clip tokenizer, characters", lambda: same_ids_unrepaired(characters)),
    Measured("clip tokenizer, random", lambda: same_ids_unrepaired(random_texts)),
    Op("clip loss", [(9, 12), (9, 12), np.array(100.0)], plait.clip_loss, clip_loss),
    Op("clip loss, in tiles", [(1030, 4), (1030, 4), np.array(100.0)], plait.clip_loss, clip_loss),
    Captioned("clip, whole step", clip, "clip-vit-tiny", SIZES, TEXT),
    Captioned("clip, at the cap", clip, "clip-vit-tiny", SIZES, TEXT, over_the_cap, steps=3),
    Travel("clip, import and export"),
    Travel("clip, GELU and an end token", "gelu", end=3),
    Import("Hugging Face", "clip-vit-tiny",
           lambda: hf.CLIPVisionModel(hf.CLIPVisionConfig(**HF_VISION)), VIT, 16),
    Export("clip-vit-tiny", (1, 8, 8), {"depth": 1}),
    Export("clip-vit-b32", (3, 8, 8), VIT | {"activation": "gelu"}, "GELU"),
    Export("clip-vit-l14", (3, 28, 28), {"width": 16, "depth": 1, "stem": "large"}),
]
# fmt: on
