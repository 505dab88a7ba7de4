"""Usage: published.py [WORD]

Downloads published weights whose names hold WORD, and compares Plait's features of a photograph
with those of the library that they were published for, both in f32.
"""

import sys
from typing import Any

import numpy as np
import timm
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_image
from torchvision.transforms.v2 import functional as tv

from rows import TOLERANCES, relative
from weights import build, features, load, pooled

DINOV2 = {"patch": 14, "image_size": 518, "layer_scale": 1, "antialias_positions": False}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "timm/resnet18.a1_in1k": ("resnet18", {}),
    "timm/resnet50.a1_in1k": ("resnet50", {}),
    "microsoft/resnet-50": ("resnet50", {}),
    "google/vit-base-patch16-224": ("vit-base", {"epsilon": 1e-12}),
    "facebook/dinov2-small": ("vit-small", DINOV2),
}


def photograph() -> torch.Tensor:
    image = tv.to_dtype(tv.to_image(load_sample_image("china.jpg").copy()), scale=True)
    image = tv.center_crop(tv.resize(image, [256]), [224, 224])
    return tv.normalize(image, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None].contiguous()


def original(name: str) -> Any:
    if name.startswith("timm/"):
        return timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
    return hf.AutoModel.from_pretrained(name).eval()


def agrees(name: str, x: torch.Tensor) -> bool:
    backbone, options = MODELS[name]
    graph = build(backbone, x, options)
    ours = features(graph, load(graph, hf_hub_download(name, "model.safetensors")), x, "cpu")
    theirs = pooled(original(name), x).numpy()
    error, largest = relative(ours, theirs), np.abs(ours - theirs).max()
    good = bool(error <= TOLERANCES["f32"] and largest <= TOLERANCES["f32"])
    print(f"  {'ok' if good else 'FAIL':5} {name:28} relative {error:.1e}, largest {largest:.1e}")
    return good


if __name__ == "__main__":
    hf.logging.set_verbosity_error()
    results = [agrees(name, photograph()) for name in MODELS if "".join(sys.argv[1:]) in name]
    print(f"published: {sum(results)} passed, {results.count(False)} failed")
    sys.exit(0 if results and all(results) else 1)
