"""The workloads' inputs. They are the numbers that train/workloads/inputs.c draws."""

from __future__ import annotations

import json
import math
from pathlib import Path

import numpy as np

# 160 tensors, 25.2M elements: 8 blocks of 4 matrices and 16 vectors.
MATRICES: list[tuple[int, ...]] = [(1536, 512), (512, 512), (2048, 512), (512, 2048)]
SHAPES_25M = 8 * (MATRICES + 16 * [(512,)])

# How many leading inputs of each workload get a gradient.
DIFFERENTIATED = {"ntxent": 1, "moco": 1, "barlow": 2, "vicreg": 2, "mae": 1, "dino": 1}
DIFFERENTIATED |= {"clip": 3, "focal": 1, "roi-align-7": 1, "roi-align-14": 1}

BOXES_SIDE = 1024

# Inputs are drawn a piece at a time, so that drawing them does not set a peer's peak memory.
PIECE = 1 << 16


def random_bits(seed: int, first: int, count: int) -> np.ndarray:
    """Numbers `first` to `first + count` of SplitMix64."""
    z: np.ndarray = np.arange(first + 1, first + count + 1, dtype=np.uint64)
    z = z * 0x9E3779B97F4A7C15 + seed
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def random_bytes(seed: int, *shape: int) -> np.ndarray:
    count = math.prod(shape)
    words = np.empty(-(-count // 8), np.uint64)
    for first in range(0, len(words), PIECE):
        words[first : first + PIECE] = random_bits(seed, first, min(PIECE, len(words) - first))
    return words.view(np.uint8)[:count].reshape(shape)


def normal(seed: int, *shape: int) -> np.ndarray:
    """Nearly normal: the sum of four uniform numbers of 16 bits, standardised."""
    x = np.empty(math.prod(shape), np.float32)
    for first in range(0, len(x), PIECE):
        bits = random_bits(seed, first, min(PIECE, len(x) - first))
        sums = bits.view(np.uint16).reshape(-1, 4).sum(1)
        x[first : first + PIECE] = (sums / 0xFFFF - 2) * math.sqrt(3)
    return x.reshape(shape)


def cosines(seed: int, *shape: int) -> np.ndarray:
    """As spread out as the cosines of random 256-d vectors."""
    x = normal(seed, *shape)
    x /= 16
    return x


def unit_rows(seed: int, rows: int, width: int) -> np.ndarray:
    x = normal(seed, rows, width)
    x /= np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return x


def mask(seed: int, rows: int, width: int) -> np.ndarray:
    """In each row, a random three quarters are 1."""
    bits = random_bits(seed, 0, rows * width).reshape(rows, width)
    chosen = np.zeros((rows, width), np.float32)
    for i in range(width):
        chosen[:, i] = bits[:, i] % (width - i) < 3 * width // 4 - chosen.sum(1)
    return chosen


def boxes(seed: int, count: int) -> np.ndarray:
    """Each run of 20 is one object, whose edges are moved by up to a fifth of its side."""
    quarters = random_bits(seed, 0, 2 * count).view(np.uint16).reshape(count, 2, 4) / 0xFFFF
    objects, moves = quarters[np.arange(count) // 20 * 20, 0], quarters[:, 1]
    centres, sizes = np.tile(BOXES_SIDE * objects[:, :2], 2), np.tile(objects[:, 2:], 2)
    reaches = (16 + (512 - 16) * sizes * sizes) * (0.3 + 0.4 * moves)
    return (centres + reaches * [-1, -1, 1, 1]).astype(np.float32)


def loss_inputs(name: str, batch: int = 0, projection: int = 0) -> list[np.ndarray]:
    """An input's seed is its position. A size of 0 is the workload's own."""
    match name:
        case "ntxent":
            return [normal(0, 2 * (batch or 256), projection or 128)]
        case "clip":
            pair = [normal(seed, batch or 1024, projection or 512) for seed in range(2)]
            return [*pair, np.array(1 / 0.07, np.float32)]
        case "barlow" | "vicreg":
            return [normal(seed, batch or 512, projection or 256) for seed in range(2)]
        case _ if batch or projection:
            raise ValueError(f"{name} has only its own sizes")
        case "moco":
            return [normal(0, 256, 128), unit_rows(1, 256, 128), unit_rows(2, 65536, 128)]
        case "mae":
            return [normal(0, 64, 196, 768), normal(1, 64, 196, 768), mask(2, 64, 196)]
        case "sinkhorn":
            return [cosines(0, 1024, 4096)]
        case "dino":
            return [cosines(0, 256, 65536), cosines(1, 256, 65536), cosines(2, 65536)]
    raise ValueError(f"{name} is not a loss")


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """The f32 tensors of a safetensors file."""
    content = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: np.frombuffer(
            content, np.float32, math.prod(about["shape"]), start + about["data_offsets"][0]
        ).reshape(about["shape"])
        for name, about in json.loads(content[8:start]).items()
        if about.get("dtype") == "F32"
    }
