"""Plait's ONNX models in ONNX Runtime, beside Plait's own results, at several batch sizes.

PLAIT_SOAK=1 also exports the backbones at their own sizes.
"""

import os
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from safetensors.numpy import load_file

import plait
from harness import Method, Step, worst_of
from methods import byol
from rows import TOLERANCES, Measure, relative, worst
from weights import shaken, soaked_backbones

LIMIT = TOLERANCES["f32"]
BUILT, BATCHES = (1009, 1013), (1, 2, 5)


def session(path: Path) -> onnxruntime.InferenceSession:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def feature_errors(path: Path, images: np.ndarray, ours: np.ndarray) -> Iterator[Measure]:
    model, batches = session(path), [n for n in BATCHES if n <= len(images)]
    pairs = [(ours[-n:], model.run(["features"], {"images": images[-n:]})[0]) for n in batches]
    assert np.abs(ours[0] - ours[1]).max() > 10 * LIMIT, "the features ignore the images"
    yield Measure("features", worst(relative(*pair) for pair in pairs), LIMIT)
    scale = max(1, float(np.abs(ours).mean()))
    yield Measure("largest", worst(np.abs(a - b).max() for a, b in pairs) / scale, LIMIT)


def lively(name: str, values: torch.Tensor) -> torch.Tensor:
    """Without batch statistics, a deep network's initial weights would let the images fade away."""
    if values.ndim == 1:
        return shaken(name, values)
    if name.endswith("weight"):
        return torch.nn.init.kaiming_normal_(values, a=0 if values.ndim == 4 else 1)
    return values


@dataclass
class Encoder:
    """A recipe's encoder, with random weights. `operators` must be in its model."""

    backbone: str
    fields: Mapping[str, Any]
    operators: str
    image: tuple[int, int, int] = (3, 16, 16)
    method: str = "byol"
    variant: str = ""

    @property
    def name(self) -> str:
        return f"onnx {self.backbone}" + f", {self.variant}" * bool(self.variant)

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        channels, height, width = self.image
        recipe = plait.recipe_defaults(
            self.method, self.backbone, channels=channels, height=height, width=width
        )
        recipe, store = replace(recipe, **self.fields), plait.Store()
        in_full = self.variant == "in full"
        images = torch.randint(256, (2 if in_full else 5, *self.image), dtype=torch.uint8).numpy()
        graph = plait.Graph()
        graph.input("images", "u8", images.shape).recipe_encoder(recipe).output("features")
        plan = graph.compile(store, device="cpu" if in_full else "reference")
        for state in graph.scope_root().states():
            store[state.name] = lively(state.name, torch.tensor(store[state.name])).numpy()
        plan.step(images=images)
        with TemporaryDirectory() as folder:
            plait.recipe_export_onnx(recipe, store, None, path := Path(folder, "model.onnx"))
            used = Counter(node.op_type for node in onnx.load(path).graph.node)
            assert set(self.operators.split()) <= set(used), used
            yield from feature_errors(path, images, plan["features"])


@dataclass
class Command:
    """A short run, plait export and plait embed."""

    name: str
    training: str
    network: str

    def measures(self) -> Iterator[Measure]:
        images = np.random.default_rng(0).integers(256, size=(9, 3, 12, 12), dtype=np.uint8)
        with TemporaryDirectory() as name:
            folder = Path(name)
            np.save(folder / "images.npy", images)
            for words in (
                f"train {self.training} --data images.npy --out run --steps 2 --batch 4 "
                "hidden=8 projection=4 --device reference",
                "export run --out model.onnx",
                "embed run --data images.npy --out features.npy --batch 4 --device reference",
            ):
                command = [Path(os.environ["PLAIT_BUILD"], "plait"), *words.split()]
                done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
                assert done.returncode == 0, done.stderr
            notes = session(folder / "model.onnx").get_modelmeta().custom_metadata_map
            assert notes["network"] == self.network, notes
            assert notes["input"].startswith("uint8 [batch, 3, 12, 12]"), notes
            yield from feature_errors(
                folder / "model.onnx", images, np.load(folder / "features.npy")
            )


class Teacher(Method):
    """After the last step, the exported teacher has the statistics and features of PyTorch's."""

    def compare(self, s: Step, store: plait.Store) -> Iterator[tuple[str, float]]:
        if s.number + 1 < self.steps:
            return
        with TemporaryDirectory() as folder:
            plait.recipe_export(s.recipe, store, "target", weights := Path(folder, "weights"))
            plait.recipe_export_onnx(s.recipe, store, "target", model := Path(folder, "model"))
            tensors, images = load_file(weights), s.inputs["images"]
            ours = session(model).run(None, {"images": images.numpy()})[0]
        theirs = {n: s.state[f"target.encoder.{n}"] for n in tensors if ".running_" in n}
        assert theirs and not any(np.isin(tensors[name], (0, 1)).any() for name in theirs)
        views = (images.double() / 255 - s.recipe.mean[0]) / s.recipe.std[0]
        assert relative(ours, s.encoder("target").eval()(views).detach()) < LIMIT
        yield worst_of("statistics", tensors.__getitem__, theirs)


def fresh_statistics(s: Step) -> None:
    for name, values in s.state.items():
        if ".running_" in name:
            values.fill_(name.endswith("_var"))


@dataclass
class Nodes:
    """Functions of x, f32 [N, 4, 5, 6], and of k, i32 [N, 4, 5, 6] from -3 to 8."""

    name: str
    functions: Sequence[Callable[[Any, Any], plait.Tensor]] = field(default_factory=list)
    free: bool = True

    def build(self, batch: int) -> plait.Graph:
        graph = plait.Graph()
        x, k = (graph.input(n, t, (batch, 4, 5, 6)) for n, t in (("x", "f32"), ("k", "i32")))
        for number, function in enumerate(self.functions):
            function(x, k).output(f"y{number}")
        return graph

    def measures(self) -> Iterator[Measure]:
        rng, store = np.random.default_rng(0), plait.Store()
        batches = BATCHES if self.free else (3,)
        plans = [self.build(batch).compile(store, device="reference") for batch in batches]
        graph, other = map(self.build, BUILT) if self.free else (self.build(3), None)
        with TemporaryDirectory() as folder:
            graph.export_onnx(store, path := Path(folder, "model.onnx"), other_batch=other)
            model = session(path)
        errors = {}
        for batch, plan in zip(batches, plans, strict=True):
            x = rng.normal(0, 2, (batch, 4, 5, 6)).astype(np.float32)
            inputs = {"x": x, "k": rng.integers(-3, 9, x.shape, dtype=np.int32)}
            plan.step(**inputs)
            for number, theirs in enumerate(model.run(None, inputs)):
                ours = plan[f"y{number}"]
                assert ours.dtype == theirs.dtype and ours.shape == theirs.shape, number
                exact = ours.dtype.kind != "f" or not ours.any()
                error = float(np.any(ours != theirs)) if exact else relative(ours, theirs)
                errors[f"y{number} at batch {batch}"] = error
        culprit = max(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
        yield Measure("results" if errors[culprit] <= 1e-5 else culprit, errors[culprit], 1e-5)


def layer(x: Any, name: str) -> Any:
    return x.graph / name


def flat(x: Any) -> Any:
    return x.reshape((x.shape[0], -1))


def positive(k: Any) -> Any:
    return k.like(0).less(k)


CONV, NORMED = "Conv BatchNormalization", "Gemm LayerNormalization Erf"
STAGED, VIT = {"embed_dim": 8, "depth": 1}, {"embed_dim": 16, "depth": 2, "heads": 2}

# fmt: off
ROWS: list[Any] = [
    Encoder("mlp", STAGED, "Gemm BatchNormalization Relu", (1, 6, 5)),
    Encoder("tiny-conv", {"embed_dim": 4}, CONV, (5, 12, 16)),
    Encoder("tiny-conv", {"embed_dim": 4, "precision": "f64"}, CONV, variant="from f64"),
    Encoder("tiny-conv", {"embed_dim": 4}, "Conv", method="jem", variant="no norm"),
    Encoder("tiny-conv", {"embed_dim": 4, "crop": 10}, CONV, (3, 23, 17), variant="resizing"),
    Encoder("resnet18", {"embed_dim": 4, "depth": 1}, CONV + " Relu", (1, 8, 8)),
    Encoder("resnet34", STAGED | {"stem": "large"}, CONV + " MaxPool"),
    Encoder("resnet50", {"embed_dim": 4, "depth": 1, "stem": "large"}, CONV + " MaxPool"),
    Encoder("mobilenet", {"embed_dim": 8}, CONV + " Clip", (3, 24, 24)),
    Encoder("efficientnetv2-s", STAGED | {"stem": "large"}, CONV + " Sigmoid"),
    Encoder("convnext-tiny", STAGED, "Conv " + NORMED, (3, 8, 8)),
    Encoder("vit-tiny", VIT, NORMED + " Softmax", method="dino"),
    Encoder("vit-small", VIT | {"registers": 2, "layer_scale": 0.1}, NORMED, (3, 8, 12)),
    Encoder("vit-base", VIT, NORMED, (1, 8, 8), "mae", "sincos and mean"),
    Encoder("swin-tiny", {"embed_dim": 4, "depth": 2}, NORMED, (3, 20, 20)),

    Command("onnx command, resnet", "byol backbone=resnet18 embed_dim=4 depth=1", "online"),
    Command("onnx command, vit",
            "dino backbone=vit-tiny embed_dim=8 depth=1 heads=2 local_views=0 prototypes=4 crop=8",
            "target"),
    Command("onnx command, convnext", "simclr backbone=convnext-tiny embed_dim=4 depth=1",
            "online"),

    Teacher("byol, its teacher exported", byol, prepare=fresh_statistics, steps=20,
            fields={"steps": 20, "height": 8, "width": 8}),

    Nodes("onnx maps", [
        lambda x, k: (-x).abs().sqrt().log() + x.sin() * x.cos() - x.tanh() / x.exp(),
        lambda x, k: x.floor().max(x.erf()).min(x * x).fma(x, x),
        lambda x, k: x.gelu() + x.silu() + x.relu6() + x.relu() + x.elu() + x.hardswish(),
        lambda x, k: x.less(x.floor() + 0.5).xor(positive(k)).or_(k.equal(k.like(2))),
        lambda x, k: positive(k).where(x.less_equal(x.like(0)), positive(k - 3).not_()),
        lambda x, k: positive(k).and_(x.cast("bool")).equal(positive(k - 3)),
        lambda x, k: k.cast("u8").equal(k.flip(1).cast("u8")),
        lambda x, k: (x * 200).cast("u8"),
        lambda x, k: (x * 2.0**30).cast("i32"),
        lambda x, k: (x.sqrt().floor() * 2.0**63).cast("i64"),
        lambda x, k: k.flip(2).div(k) * 100 + k.flip(2).mod(k) + k.abs().max(-k * 2),
        lambda x, k: k.flip(1).shift_left(k).xor(k.flip(2).shift_right(k)).or_(k).and_(k.flip(3)),
        lambda x, k: k.flip(1).cast("i64").shift_right(k.cast("i64")),
        lambda x, k: x.cast("f64") * 3,
    ]),
    Nodes("onnx views", [
        lambda x, k: x.permute((2, 0, 3, 1)).slice(2, 1, 6, 2).flip(0).pad(3, 2, 1),
        lambda x, k: x.window(3, 3, 2).roll(1, 1),
        lambda x, k: positive(k).pad(1, 1, 0).window(2, 2, 1),
        lambda x, k: x.concat(x * 2, 0).reshape((-1, 10)),
        lambda x, k: x.slice(1, 0, 1, 1).broadcast((3, x.shape[0], 2, 5, 6)),
        lambda x, k: x.like(2).broadcast(x.shape).concat(x, 1),
        lambda x, k: flat(x).transpose() * x.graph.iota("f32", x.shape[0]),
        lambda x, k: x.gather(3, k),
        lambda x, k: x.gather(0, k),
        lambda x, k: positive(k).gather(1, k.slice(3, 0, 1, 1)),
        lambda x, k: x.scatter_add(2, k, 7),
    ]),
    Nodes("onnx reductions and products", [
        lambda x, k: x.sum((0, 2)) + x.reduce_max(0) + x.variance((1, 3)),
        lambda x, k: x.argmax(2) + k.sum(2),
        lambda x, k: x.softmax() + x.log_softmax() + x.l2_normalize(),
        lambda x, k: flat(x).matmul(flat(x).transpose()).reshape((x.shape[0], 1, x.shape[0])),
        lambda x, k: x.matmul(x.slice(1, 0, 1, 1).transpose()),
        lambda x, k: x.attention(x.flip(2), x, causal=True),
        lambda x, k: x.attention(x.flip(2), x, mask=positive(k.slice(3, 0, 5, 1) - 6)),
        lambda x, k: x.attention_lse(x.flip(2)),
        lambda x, k: x.max_pool(kernel=3, stride=2, padding=1) + 1,
        lambda x, k: x.max_pool(kernel=2) + x.average_pool(kernel=2),
        lambda x, k: x.resize(7, 3),
        lambda x, k: layer(x, "a").convolution(x, 6, kernel=3, dilation=2, padding=2, groups=2),
        lambda x, k: layer(x, "b").transposed_convolution(x, 6, stride=2, output_padding=1),
        lambda x, k: layer(x, "c").layer_norm(x, affine=False),
        lambda x, k: layer(x, "d").linear(flat(x), 2200),
    ]),
    Nodes("onnx with a fixed batch", [
        lambda x, k: x.mean(0) + x.slice(0, 1, 2, 1),
        lambda x, k: layer(x, "a").batch_norm(x),
    ], free=False),
]
# fmt: on

if os.environ.get("PLAIT_SOAK"):
    names = soaked_backbones()[1:]
    ROWS += [Encoder(name, {}, "", (3, 224, 224), variant="in full") for name in names]
