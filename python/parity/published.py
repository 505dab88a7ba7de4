"""Usage: published.py [WORD]

Downloads published weights whose names hold WORD, and compares Plait's features of a photograph,
or its detections, with those of the library that they were published for, both in f32.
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

import plait
from detr import detector, imported, save_checkpoint, save_state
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
DETECTORS = ["facebook/detr-resnet-50"]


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


def detects_alike(name: str) -> bool:
    """Also imports both kinds of file that transformers now writes, and for other classes."""
    net = hf.DetrForObjectDetection.from_pretrained(name).eval().requires_grad_(False)
    processor = hf.AutoImageProcessor.from_pretrained(name)
    x = processor(load_sample_image("china.jpg").copy(), return_tensors="pt").pixel_values
    graph, other, path = plait.Graph(), plait.Graph(), hf_hub_download(name, "model.safetensors")
    p = detector(graph.input("x", "f32", x.shape), "resnet50", {}, net.config.num_labels)
    p.logits[-1].concat(p.centres[-1], 2).output("y")
    store, expected = load(graph, path), net(x)
    ours = np.split(features(graph, store, x.contiguous(), "cpu"), [-4], 2)
    logits = np.abs(ours[0] - expected.logits.numpy()).max()
    boxes = np.abs(ours[1] - expected.pred_boxes.numpy()).max()

    detector(other.input("x", "f32", x.shape), "resnet50", {}, 3)
    stores = [
        imported(graph, net, save_checkpoint),
        imported(graph, net, save_state),
        plait.Store(),
    ]
    (other / "net").import_weights(stores[-1], path, partial=True)
    names = [s.name for s in (graph / "net").states() if ".class_head." not in s.name]
    same = all(np.array_equal(store[n], again[n]) for again in stores for n in names)
    good = bool(logits <= 1e-3 and boxes <= 1e-3 and same)
    print(f"  {'ok' if good else 'FAIL':5} {name:28} logits {logits:.1e}, boxes {boxes:.1e}")
    return good


if __name__ == "__main__":
    hf.logging.set_verbosity_error()
    results = [agrees(name, photograph()) for name in MODELS if "".join(sys.argv[1:]) in name]
    results += [detects_alike(name) for name in DETECTORS if "".join(sys.argv[1:]) in name]
    print(f"published: {sum(results)} passed, {results.count(False)} failed")
    sys.exit(0 if results and all(results) else 1)
