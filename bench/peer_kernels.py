"""The workloads of train/workloads/kernels.c in PyTorch, with the same keys and inputs."""

from __future__ import annotations

from argparse import Namespace
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import peer_models as models
from peer_launch import Step, compiled, drawn_bytes, operand, operand_type, started, step_of

SAMPLES = 8


def result_step(function: Callable[..., Tensor], args: Namespace, *inputs: Tensor) -> Step:
    return sampled_step(compiled(function, args), args, *inputs)


def sampled_step(function: Callable[..., Tensor], args: Namespace, *inputs: Tensor) -> Step:
    """The first step gives a weighted sum of a few of the result's magnitudes."""
    first: list[Tensor] = []
    sampled = False

    @torch.no_grad()
    def work() -> None:
        result = function(*inputs)
        if not first and not sampled:
            first.append(result)

    step = step_of(work, args)

    def step_and_sample() -> float | None:
        nonlocal sampled
        step()
        if sampled:
            return None
        flat, sampled = first.pop().flatten(), True
        places = [(len(flat) - 1) * i // (SAMPLES - 1) for i in range(SAMPLES)]
        return sum((i + 1) * abs(flat[place].item()) for i, place in enumerate(places))

    return step_and_sample


def for_inference(net: nn.Module, args: Namespace) -> nn.Module:
    return started(net, args).eval().to(operand_type(args))


def matmul(
    layout: str, args: Namespace, batch: int = 1024, length: int = 1024, projection: int = 1024
) -> Step:
    def matrix(seed: int, rows: int, columns: int) -> Tensor:
        if layout[seed] == "t":
            return operand(args, seed, columns, rows).T
        return operand(args, seed, rows, columns)

    return result_step(torch.mm, args, matrix(0, batch, length), matrix(1, length, projection))


def patch_embed(args: Namespace, batch: int = 1, patch: int = 16, projection: int = 768) -> Step:
    net = for_inference(models.PatchEmbed(patch, projection), args)
    return result_step(net, args, operand(args, 0, batch, 3, 224, 224))


def resize(
    args: Namespace, batch: int = 1, height: int = 1024, width: int = 1024, crop: int = 640
) -> Step:
    images = operand(args, 0, batch, 3, height, width)
    return result_step(lambda x: F.interpolate(x, crop, mode="bilinear"), args, images)


def normalize(args: Namespace, batch: int = 1, height: int = 1024, width: int = 1024) -> Step:
    means, stds = (torch.tensor(x).view(3, 1, 1) for x in (models.MEANS, models.STDS))
    scale, shift, dtype = 1 / (255 * stds), -means / stds, operand_type(args)
    images = drawn_bytes(args, 0, batch, 3, height, width)
    return result_step(lambda x: torch.addcmul(shift, x, scale).to(dtype), args, images)


def pool(
    args: Namespace, batch: int = 16, channels: int = 64, height: int = 56, width: int = 56
) -> Step:
    images = operand(args, 0, batch, channels, height, width)
    return result_step(lambda x: F.adaptive_avg_pool2d(x, 1), args, images)


def separable(args: Namespace, batch: int = 16, channels: int = 64, projection: int = 128) -> Step:
    layers = OrderedDict(
        conv_dw=nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
        bn1=nn.BatchNorm2d(channels),
        act1=nn.ReLU6(inplace=True),
        conv_pw=nn.Conv2d(channels, projection, 1, bias=False),
        bn2=nn.BatchNorm2d(projection),
        act2=nn.ReLU6(inplace=True),
    )
    net = for_inference(nn.Sequential(layers), args)
    return result_step(net, args, operand(args, 0, batch, channels, 56, 56))


def copy(args: Namespace, length: int = 1 << 24) -> Step:
    return result_step(torch.clone, args, operand(args, 0, length))


def average(args: Namespace, length: int = 1 << 24) -> Step:
    x, state = operand(args, 0, length), torch.zeros(length)

    def work() -> None:
        state.lerp_(x.float(), 1 - models.EMA_DECAY)

    return step_of(compiled(work, args), args)


def byol_cosine(args: Namespace, batch: int = 4096, projection: int = 256) -> Step:
    a, b = (operand(args, seed, 2 * batch, projection) for seed in range(2))
    return step_of(compiled(lambda: models.byol_loss(a.float(), b.float()), args), args)


def row_cosine(args: Namespace, batch: int = 65536, projection: int = 128) -> Step:
    a, b = (operand(args, seed, batch, projection) for seed in range(2))
    return result_step(F.cosine_similarity, args, a, b)


def queue_gather(
    args: Namespace, batch: int = 65536, length: int = 65536, projection: int = 128
) -> Step:
    queue = operand(args, 0, length, projection)
    indices = drawn_bytes(args, 1, 4 * batch).view(torch.int32) % length
    return result_step(lambda: queue.index_select(0, indices), args)


def selection(args: Namespace, batch: int = 65536, length: int = 40, projection: int = 56) -> Step:
    gate = for_inference(nn.Linear(length, length), args)
    rows = operand(args, 0, batch, projection)[:, :length]
    return result_step(lambda x: x * gate(x).softmax(1), args, rows)


def bernoulli(args: Namespace, batch: int = 4096, length: int = 196) -> Step:
    mask = torch.empty(batch, length, dtype=torch.bool)

    def work() -> None:
        mask.bernoulli_(0.75)

    return step_of(compiled(work, args), args)


KERNELS: dict[str, Callable[..., Step]] = {
    **{f"matmul-{layout}": partial(matmul, layout) for layout in ("nn", "nt", "tn")},
    "patch-embed": patch_embed,
    "resize": resize,
    "normalize": normalize,
    "pool": pool,
    "separable": separable,
    "copy": copy,
    "average": average,
    "byol-cosine": byol_cosine,
    "row-cosine": row_cosine,
    "queue-gather": queue_gather,
    "selection": selection,
    "bernoulli": bernoulli,
}
