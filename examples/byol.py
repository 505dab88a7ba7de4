"""BYOL (Grill et al., 2020) as one graph, from raw pixels to the target network's update.

python byol.py [train-images-idx3-ubyte.gz [weights.safetensors]]

Without Fashion-MNIST's images it trains for a moment on random stripes.
"""

import gzip
import sys

import numpy as np

import plait

BATCH, SIDE, IDX_HEADER = 256, 28, 16


def project(network: plait.Scope, views: plait.Tensor) -> plait.Tensor:
    features = plait.backbone(network / "encoder", "tiny-conv", views)
    return plait.head(network / "projector", features, 256, 128)


def declare_step(steps: int) -> plait.Graph:
    g = plait.Graph()
    images = g.input("images", "u8", (BATCH, 1, SIDE, SIDE))
    views = plait.augment(images, 2, mean=0.286, std=0.353)

    online = g / "online"
    online.views = 2  # BatchNorm statistics for each
    target = online.copy("target")  # starts equal, gets no gradient

    p = plait.head(online / "predictor", project(online, views), 256, 128)
    z = project(target, views)
    loss = plait.byol_loss(p, z)

    cosine = g.schedule(steps=steps)
    loss.minimize(plait.ADAMW(lr=3e-3, schedule=cosine, weight_decay=1e-4))
    target.ema(momentum=0.99, schedule=cosine)
    loss.output("loss")
    return g


def read_images(path: str) -> np.ndarray:
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=IDX_HEADER).reshape(-1, 1, SIDE, SIDE)


def stripes(count: int) -> np.ndarray:
    down, across = np.random.default_rng(0).uniform(-1, 1, (2, count, 1, 1, 1))
    rows, columns = np.indices((SIDE, SIDE))
    return (127 + 127 * np.sin(down * rows + across * columns)).astype(np.uint8)


def main() -> None:
    images = read_images(sys.argv[1]) if len(sys.argv) > 1 else stripes(10 * BATCH)
    batches = [images[first : first + BATCH] for first in range(0, len(images) - BATCH + 1, BATCH)]
    steps = 2 * len(batches)

    store = plait.Store(seed=0)
    plan = declare_step(steps).compile(store)
    for step in range(steps):
        plan.step(images=batches[step % len(batches)])
        if step % 50 == 0 or step == steps - 1:
            print(f"step {step:3}  loss {plan['loss']:.4f}")
    if len(sys.argv) > 2:
        store.save(sys.argv[2])


if __name__ == "__main__":
    main()
