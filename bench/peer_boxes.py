"""The workloads of detection in torchvision, which only these need to import."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from peer_inputs import BOXES_SIDE, boxes, normal
from peer_kernels import sampled_step
from peer_launch import Step, compiled, drawn_bytes, operand, step_of


def roi_align(
    bins: int,
    args: Namespace,
    batch: int = 1,
    channels: int = 256,
    height: int = 64,
    width: int = 64,
    length: int = 1000,
) -> Step:
    from torchvision import ops

    maps = operand(args, 0, batch, channels, height, width).requires_grad_(args.backward)
    corners = torch.from_numpy(boxes(1, batch * length)).to(args.device)
    regions = torch.cat([torch.arange(batch).repeat_interleave(length)[:, None], corners], 1)
    align = compiled(lambda: ops.roi_align(maps, regions, bins, width / BOXES_SIDE, 2), args)
    if not args.backward:
        return sampled_step(align, args)
    given = operand(args, 2, batch * length, channels, bins, bins)
    forward = torch.enable_grad()(align)
    return sampled_step(lambda: torch.autograd.grad(forward(), maps, given)[0], args)


def focal(args: Namespace, batch: int = 100000, projection: int = 80) -> Step:
    """It is given its one-hot targets, and their count, ready made."""
    from torchvision import ops

    logits = operand(args, 0, batch, projection).requires_grad_(args.backward)
    lots = drawn_bytes(args, 1, 4 * batch).view(torch.int32).long() % (100 * projection)
    targets = F.one_hot(lots.clamp(max=projection), projection + 1)[:, :-1].float()
    count = targets.sum().clamp(min=1)
    function = compiled(
        lambda x: ops.sigmoid_focal_loss(x.float(), targets, reduction="sum") / count, args
    )

    def work() -> Tensor:
        loss = function(logits)
        if args.backward:
            torch.autograd.grad(loss, logits)
        return loss.detach()

    return step_of(work, args)


def nms(args: Namespace, length: int = 10000) -> Step:
    from torchvision import ops

    if args.engine != "eager":
        raise SystemExit("nms runs only eagerly: the size of its result varies")
    corners, scores = (
        torch.from_numpy(x).to(args.device) for x in (boxes(0, length), normal(1, length))
    )
    return step_of(lambda: (ops.nms(corners, scores, 0.5) + 1).sum(), args)


DETECTION: dict[str, Callable[..., Step]] = {
    "roi-align-7": partial(roi_align, 7),
    "roi-align-14": partial(roi_align, 14),
    "focal": focal,
    "nms": nms,
}
