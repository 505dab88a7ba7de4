"""The cross-validated probe, and the scores that need no labels."""

import warnings
from typing import Any

import numpy as np
import scipy
import torch
from lightly.loss.hypersphere_loss import HypersphereLoss
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import plait
from rows import TOLERANCES, Same

warnings.filterwarnings("ignore", "'C' was deprecated")  # older releases have nothing else


def features(count: int, width: int, seed: int = 0) -> np.ndarray:
    """Off centre, and with a spectrum that falls."""
    rows = np.random.default_rng(seed).normal(0.3, 1, (count, width))
    return (rows / np.arange(1, width + 1)).astype(np.float32)


def folds(l2: float) -> tuple[Any, Any]:
    """Classes of unequal sizes, so that the bias and the dealing of odd rows both matter."""
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 305, p=[0.1, 0.45, 0.2, 0.25])
    x = (rng.normal(size=(4, 6))[labels] + rng.normal(0, 1.5, (305, 6))) * [1, 9, 1, 1, 0.1, 1] + 5
    ours = plait.probe_folds(plait.Labelled(x, labels), 5, epochs=1000, lr=0.05, l2=l2)
    probe = LogisticRegression(C=1 / (l2 * 244), tol=1e-9, max_iter=1000)
    theirs = cross_val_score(
        make_pipeline(StandardScaler(), probe), x, labels, cv=StratifiedKFold()
    )
    return ours, [100 * theirs.mean(), 100 * theirs.std()]


def alignment() -> tuple[Any, Any]:
    a, b = features(50, 12), features(50, 12) + features(50, 12, seed=1)
    theirs = HypersphereLoss(lam=0)(torch.tensor(a).double(), torch.tensor(b).double())
    return plait.alignment(plait.Labelled(a), plait.Labelled(b)), theirs


def uniformity() -> tuple[Any, Any]:
    """Over two tiles. Two equal views leave only this term of the loss."""
    x = features(1027, 12)
    return plait.uniformity(plait.Labelled(x)), HypersphereLoss(t=2)(
        *[torch.tensor(x).double()] * 2
    )


def effective_rank(count: int, width: int) -> tuple[Any, Any]:
    x = features(count, width)
    entropy = scipy.stats.entropy(scipy.linalg.svdvals(x.astype(np.float64)))
    return plait.effective_rank(plait.Labelled(x)), np.exp(entropy)


ROWS = [
    Same("probe_folds, weak L2", lambda: folds(1e-3)),
    Same("probe_folds, strong L2", lambda: folds(1)),
    Same("alignment", alignment),
    Same("uniformity", uniformity, TOLERANCES["f32"]),
    Same("effective_rank", lambda: effective_rank(1027, 100)),
    Same("effective_rank, wide", lambda: effective_rank(20, 50)),
]
