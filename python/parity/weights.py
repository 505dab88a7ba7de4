"""Weights that other libraries save, in Plait; and Plait's exports, in timm.

The networks are small and random. PLAIT_SOAK=1 also exports the backbones at their own sizes.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import timm
import torch
import transformers as hf
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from timm.layers import resample_abs_pos_embed
from timm.models import adapt_input_conv
from torch import nn
from torchvision import models as tv

import plait
from rows import TOLERANCES, Measure, Same, relative

hf.logging.disable_progress_bar()
HEADS = ("fc.", "head.", "heads.", "classifier.", "pooler.", "embeddings.mask_token")


def build(backbone: str, x: torch.Tensor, options: Mapping[str, Any]) -> plait.Graph:
    graph = plait.Graph()
    (graph / "net").set("training", 0)
    images = graph.input("x", "f64" if x.dtype == torch.float64 else "f32", x.shape)
    (graph / "net").backbone(backbone, images, **options).output("y")
    return graph


def features(graph: plait.Graph, store: plait.Store, x: torch.Tensor, device: str) -> np.ndarray:
    plan = graph.compile(store, device=device)
    plan.step(x=x)
    return plan["y"]


def shaken(name: str, values: torch.Tensor) -> torch.Tensor:
    """Gains of 0 or 1, and biases of 0, would hide a mix-up."""
    if name.endswith(("running_var", "gamma", "lambda1", "layer_scale", "layer_scale_parameter")):
        return torch.empty_like(values).uniform_(0.5, 1.5)
    return values + torch.randn_like(values) * (0.01 if values.ndim == 4 else 0.2)


def soaked_backbones() -> list[str]:
    """CLIP's largest differ from clip-vit-b32 only in their sizes, and take gigabytes."""
    names = filter(None, map(plait.backbone_name, range(99)))
    return [name for name in names if name not in ("clip-vit-b16", "clip-vit-l14")]


# ---- Importing ----


def load(graph: plait.Graph, path: Path | str) -> plait.Store:
    """Insists that nothing but a head is left over."""
    store, left = plait.Store(), []

    def report(fate: plait.WeightFate, name: str, detail: str) -> None:
        if fate not in (plait.WeightFate.LOADED, plait.WeightFate.ADAPTED):
            left.append(name)

    (graph / "net").import_weights(store, path, report=report)
    assert all(name.removeprefix("module.backbone.").startswith(HEADS) for name in left), left
    return store


@dataclass
class Import:
    """The features of a network, and of the backbone that its file is loaded into."""

    library: str
    backbone: str
    peer: Callable[[], Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    side: int = 32
    stored: torch.dtype = torch.float64
    prefix: str = ""

    @property
    def name(self) -> str:
        return f"import {self.backbone}, {self.library}"

    def save(self, net: Any, folder: Path) -> None:
        if isinstance(net, hf.PreTrainedModel):
            return net.save_pretrained(folder)
        tensors = {
            self.prefix + name: t.to(self.stored) if t.is_floating_point() else t
            for name, t in net.state_dict().items()
        }
        return save_file(tensors, folder / "model.safetensors")

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        net, x = self.peer().double().eval(), torch.randn(1, 3, self.side, self.side).double()
        for name, values in net.state_dict().items():
            if values.is_floating_point():
                values.copy_(shaken(name, values).to(self.stored))
        graph = build(self.backbone, x, self.options)
        with TemporaryDirectory() as folder:
            self.save(net, Path(folder))
            store = load(graph, Path(folder, "model.safetensors"))
        error = relative(features(graph, store, x, "reference"), pooled(net, x))
        yield Measure("f64 features", error, TOLERANCES["f64"])


@torch.no_grad()
def pooled(net: Any, x: torch.Tensor) -> torch.Tensor:
    if isinstance(net, hf.ViTModel):  # whose pooler is a layer more
        return net(x).last_hidden_state[:, 0]
    if isinstance(net, hf.PreTrainedModel):
        return net.base_model(x).pooler_output.flatten(1)
    return net(x)


def headless(net: Any, head: str) -> nn.Module:
    net.set_submodule(head, nn.Identity())
    return net


def tv_convnext() -> nn.Module:
    widths = [8, 16, 32, 64, None]
    stages = [tv.convnext.CNBlockConfig(*widths[i : i + 2], 2) for i in range(4)]
    return headless(tv.ConvNeXt(stages), "classifier.2")


def tv_efficientnet() -> nn.Module:
    """EfficientNetV2-S at a third of its width."""
    widths, stages = [8, 8, 16, 24, 40, 56, 88], []
    for i, (expansion, stride) in enumerate([(1, 1), (4, 2), (4, 2), (4, 2), (6, 1), (6, 2)]):
        kind = tv.efficientnet.FusedMBConvConfig if i < 3 else tv.efficientnet.MBConvConfig
        stages.append(kind(expansion, 3, stride, *widths[i : i + 2], 2))
    return headless(tv.EfficientNet(stages, 0, last_channel=424), "classifier")


def timm_vit(**settings: Any) -> nn.Module:
    return timm.models.VisionTransformer(
        16, 4, num_classes=0, embed_dim=16, depth=2, num_heads=2, **settings
    )


def old_timm_swin() -> nn.Module:
    """Its file has each merging layer in the stage before."""

    def rename(module: nn.Module, state: dict[str, Any], *_: Any) -> None:
        for name in [name for name in state if ".downsample." in name]:
            state[f"layers.{int(name[7]) - 1}{name[8:]}"] = state.pop(name)

    net = timm.models.SwinTransformer(32, 2, 3, 0, "avg", 8, [2] * 4, [1, 2, 4, 8], window_size=2)
    net.register_state_dict_post_hook(rename)
    return net


def adapted(name: str, tensor: torch.Tensor, backbone: str, shape: Any, **options: Any) -> Any:
    graph, store = build(backbone, torch.empty(shape).double(), options), plait.Store()
    with TemporaryDirectory() as folder:
        save_file({name: tensor}, path := Path(folder, "one.safetensors"))
        (graph / "net").import_weights(store, path, partial=True)
    return store[f"net.{name}"]


def grey_filters() -> tuple[Any, Any]:
    filters = torch.randn(8, 3, 7, 7)
    ours = adapted("conv1.weight", filters, "resnet18", (1, 1, 96, 96), width=8)
    return ours, adapt_input_conv(1, filters)


def positions(side: int) -> tuple[Any, Any]:
    table = torch.randn(1, 50, 16)
    ours = adapted("pos_embed", table, "vit-tiny", (1, 3, 4 * side, 4 * side), **VIT)
    return ours, resample_abs_pos_embed(table, [side, side])


def smaller_window() -> tuple[Any, Any]:
    """The biases among 2 x 2 cells are those among the same cells of a window of 4 x 4."""
    name, table = "layers.0.blocks.0.attn.relative_position_bias_table", torch.randn(49, 1)
    index, corner = timm.models.swin_transformer.get_relative_position_index, [0, 1, 4, 5]
    ours = adapted(name, table, "swin-tiny", (1, 3, 32, 32), **SWIN)
    return ours[index(2, 2)], table[index(4, 4)[corner][:, corner]]


# ---- Exporting ----


def in_timm(path: Path) -> nn.Module:
    """As docs/weights.md says."""
    metadata = safe_open(path, "pt").metadata()
    model = timm.create_model(metadata["timm.model"], **json.loads(metadata["timm.arguments"]))
    exec(metadata.get("timm.changes", ""), {"model": model, "torch": torch})
    model.double().load_state_dict(load_file(path), strict=True)
    return model.eval()


@dataclass
class Export:
    backbone: str
    image: tuple[int, int, int]
    options: Mapping[str, Any] = field(default_factory=dict)
    variant: str = ""

    @property
    def name(self) -> str:
        return f"export {self.backbone}" + f", {self.variant}" * bool(self.variant)

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        x, store = torch.randn(1, *self.image).double(), plait.Store()
        graph = build(self.backbone, x, self.options)
        plan = graph.compile(store, device="cpu" if self.variant == "in full" else "reference")
        for state in (graph / "net").states():
            if state.name != "net.pos_embed" and len(state.tensor.shape) in (1, 3):
                store[state.name] = shaken(state.name, torch.tensor(store[state.name])).numpy()
        with TemporaryDirectory() as folder:
            path = Path(folder, "export.safetensors")
            store.export_backbone("net", self.backbone, self.image, path, **self.options)
            theirs = pooled(in_timm(path), x)
        plan.step(x=x)
        yield Measure("f64 features", relative(plan["y"], theirs), TOLERANCES["f64"])


def recipe_export(method: str) -> tuple[Any, Any]:
    """From stored pixels, by the file's own mean and deviation."""
    recipe = plait.recipe_defaults(method, "vit-tiny", channels=3, height=8, width=8)
    recipe.embed_dim, recipe.depth, recipe.heads = 16, 1, 2
    images, store = torch.randint(256, (2, 3, 8, 8), dtype=torch.uint8), plait.Store()
    ours = plait.recipe_embed(recipe, store, images, compile=plait.COMPILE(device="reference"))
    with TemporaryDirectory() as folder:
        plait.recipe_export(recipe, store, None, path := Path(folder, "export.safetensors"))
        metadata, model = safe_open(path, "pt").metadata(), in_timm(path)
    mean, std = (torch.tensor(json.loads(metadata[key]))[:, None, None] for key in ("mean", "std"))
    return ours, pooled(model, (images.double() / 255 - mean) / std)


VIT = {"width": 16, "depth": 2, "heads": 2, "patch": 4}
SWIN = {"width": 8, "depth": 2, "heads": 1, "patch": 2, "window": 2}
STAGED = {"width": 8, "depth": 2, "stem": "large"}
HF_VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
HF_STAGED = {"hidden_sizes": [8, 16, 32, 64], "depths": [2] * 4}

# fmt: off
ROWS: list[Any] = [
    Import("timm in bf16", "vit-tiny", timm_vit, VIT, 16, torch.bfloat16, "module.backbone."),
    Import("timm in f16", "vit-tiny", timm_vit, VIT, 16, torch.float16),
    Import("registers placed", "vit-tiny", lambda: timm_vit(reg_tokens=2),
           VIT | {"registers": 2}, 16),
    Import("class unplaced", "vit-tiny", lambda: timm_vit(no_embed_class=True), VIT, 16),
    Import("older timm", "swin-tiny", old_timm_swin, SWIN),

    Import("torchvision", "resnet18",
           lambda: headless(tv.ResNet(tv.resnet.BasicBlock, [1] * 4), "fc"),
           {"depth": 1, "stem": "large"}, 8, torch.float32),
    Import("torchvision", "vit-tiny",
           lambda: headless(tv.VisionTransformer(16, 4, 2, 2, 16, 64), "heads"), VIT, 16),
    Import("torchvision", "swin-tiny",
           lambda: headless(tv.SwinTransformer([2, 2], 8, [2] * 4, [1, 2, 4, 8], [2, 2]), "head"),
           SWIN),
    Import("torchvision", "convnext-tiny", tv_convnext, STAGED),
    Import("torchvision", "efficientnetv2-s", tv_efficientnet, STAGED),

    Import("Hugging Face", "resnet50", lambda: hf.ResNetForImageClassification(hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[32, 64, 128, 256], depths=[2] * 4)), STAGED),
    Import("Hugging Face", "vit-tiny", lambda: hf.ViTModel(hf.ViTConfig(
        image_size=16, intermediate_size=64, **HF_VIT)), VIT | {"epsilon": 1e-12}, 16),
    Import("DINOv2", "vit-tiny", lambda: hf.Dinov2Model(hf.Dinov2Config(image_size=16, **HF_VIT)),
           VIT | {"layer_scale": 1}, 16),
    Import("DINOv2, registers", "vit-tiny", lambda: hf.Dinov2WithRegistersModel(
           hf.Dinov2WithRegistersConfig(image_size=16, **HF_VIT)),
           VIT | {"layer_scale": 1, "registers": 4}, 16),
    Import("Hugging Face", "swin-tiny", lambda: hf.SwinModel(hf.SwinConfig(
        image_size=32, patch_size=2, embed_dim=8, depths=[2] * 4, num_heads=[1, 2, 4, 8],
        window_size=2)), SWIN),
    Import("Hugging Face", "convnext-tiny",
           lambda: hf.ConvNextModel(hf.ConvNextConfig(layer_norm_eps=1e-6, **HF_STAGED)), STAGED),

    # timm adapts these two in f32.
    Same("import, grey images", grey_filters, 1e-6),
    Same("import, positions shrunk", lambda: positions(3), 1e-6),
    Same("import, positions grown", lambda: positions(10), 1e-6),
    Same("import, window cut", smaller_window),

    Export("resnet18", (1, 4, 4), {"depth": 1}, "small stem"),
    Export("resnet34", (3, 8, 8), {"depth": 1, "stem": "large"}),
    Export("resnet50", (3, 8, 8), {"depth": 1, "stem": "large"}),
    Export("mobilenet", (1, 4, 4), {}, "small stem"),
    Export("efficientnetv2-s", (3, 8, 8), {"width": 8, "stem": "large"}),
    Export("convnext-tiny", (1, 16, 16), {"width": 8, "depth": 2}),
    Export("vit-tiny", (1, 8, 12), VIT | {"positions": "sincos", "epsilon": 1e-3}, "sincos"),
    Export("vit-small", (3, 8, 8), VIT | {"registers": 2, "layer_scale": 1e-5}, "registers"),
    Export("vit-base", (3, 8, 8), VIT | {"class_token": False}, "no class token"),
    Export("vit-base", (3, 8, 12), VIT | {"image_size": 8}, "other sizes"),
    Export("swin-tiny", (3, 32, 32), {"width": 8, "depth": 2}),
    Same("export of byol", lambda: recipe_export("byol"), TOLERANCES["f32"]),
    Same("export of mae", lambda: recipe_export("mae"), TOLERANCES["f32"]),
]
# fmt: on

if os.environ.get("PLAIT_SOAK"):
    names = soaked_backbones()[2:]  # timm lacks the first two
    ROWS += [Export(name, (3, 224, 224), variant="in full") for name in names]
