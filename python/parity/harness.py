"""Holds a method's whole step against the same step in PyTorch, in f64.

A row gives a function of a `Step`. It computes the loss from Plait's weights and random draws,
and updates every state. The loss, the metrics, the gradients and all states are then compared.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np
import torch
from lightly.utils.lars import LARS
from torch import nn

import plait
from peers import backbone, cosine
from rows import TOLERANCES, Measure, relative, worst

TINY_TASK = {"height": 16, "width": 16, "batch": 4, "image_count": 16, "classes": 5}
TINY_FIELDS = {
    "precision": "f64",
    "expose": True,
    "hidden": 12,
    "projection": 8,
    "steps": 5,
    "warmup": 0,
    "weight_decay": 0.01,
}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "ADAMW": torch.optim.AdamW,
    "ADAM": torch.optim.Adam,
    "SGD": partial(torch.optim.SGD, momentum=0.9),
    "LARS": partial(LARS, momentum=0.9, eps=0),
}


class Step:
    """The peer's side of a run, at one of its steps."""

    def __init__(self, recipe: plait.Recipe, plan: plait.Plan, state: dict[str, torch.Tensor]):
        self.recipe, self.settings, self.plan = recipe, recipe.settings, plan
        self.state = state  # by Plait's names; change the tensors in place, or replace them
        self.number = 0  # of steps before this one
        self.inputs: dict[str, torch.Tensor] = {}  # "images", and "labels" or "indices"
        self.results: dict[str, Any] = {}  # "loss", and any other outputs to compare
        self.gradients: dict[str, torch.Tensor] = {}
        self.weights = {name: w for name, w in state.items() if w.requires_grad}
        self.optimizer: torch.optim.Optimizer | None = None

    def drawn(self, name: str) -> torch.Tensor:
        """What the method passed to recipe_expose in this step."""
        return torch.from_numpy(self.plan[name])

    def module(self, scope: str, module: Any, names: Mapping[str, str] | None = None) -> Any:
        """Makes `module` use the states under `scope`. `names` replaces parts of its own names."""
        for theirs, own in module.double().state_dict().items():
            ours = theirs
            for old, new in (names or {}).items():
                ours = ours.replace(old, new)
            if own.is_floating_point():
                state, (path, _, leaf) = self.state[f"{scope}.{ours}"], theirs.rpartition(".")
                assert state.shape == own.shape, f"{scope}.{ours} is {state.shape}, not {own.shape}"
                owner = module.get_submodule(path)
                (owner._parameters if leaf in owner._parameters else owner._buffers)[leaf] = state
        return module

    def encoder(self, network: str = "online") -> Any:
        """The backbone tiny-conv of a network."""
        assert self.recipe.backbone == "tiny-conv"
        return self.module(f"{network}.encoder", backbone("tiny-conv")[0])

    def minimize(
        self,
        loss: torch.Tensor,
        frozen: Sequence[str] = (),
        clip: Callable[[nn.Parameter], Any] | None = None,
        group: Callable[[str, dict[str, Any]], Any] | None = None,
        **options: Any,
    ) -> None:
        """A step of the recipe's optimizer, made with `options`, such as betas.

        Weights whose names start with one of `frozen` are left alone. `clip` may change each
        weight's .grad, and `group` the lr and weight_decay of the group of the weight it is named.
        """
        r, weights = self.recipe, self.weights
        self.results["loss"] = loss.detach()
        found = torch.autograd.grad(loss, list(weights.values()), allow_unused=True)
        self.gradients = {n: g for n, g in zip(weights, found, strict=True) if g is not None}
        if self.optimizer is None:
            make = OPTIMIZERS[plait.OptimizerKind(r.optimizer).name]
            self.optimizer = make([{"params": [w]} for w in weights.values()], lr=r.lr, **options)
        warmup = r.warmup_steps or int(r.warmup * r.steps)
        for (name, w), settings in zip(weights.items(), self.optimizer.param_groups, strict=True):
            settings["lr"] = cosine(self.number, r.steps, r.lr, 0, warmup)
            settings["weight_decay"] = r.weight_decay if w.ndim > 1 else 0
            if group:
                group(name, settings)
            moves = name in self.gradients and not name.startswith(tuple(frozen))
            w.grad = self.gradients[name].clone() if moves else None
            if clip and moves:
                clip(w)
        self.optimizer.step()

    def ema(self, target: str = "target", momentum: float | None = None) -> None:
        """By default the momentum rises from the recipe's to 1 along a cosine."""
        if momentum is None:
            momentum = cosine(self.number, self.recipe.steps, self.recipe.momentum, 1)
        for name, average in self.state.items():
            if name.startswith(f"{target}.") and isinstance(average, nn.Parameter):
                source = self.state["online" + name.removeprefix(target)]
                average.data.lerp_(source.data, 1 - momentum)

    def moments(self) -> dict[str, torch.Tensor]:
        assert self.optimizer, "the peer did not call minimize"
        return {
            f"optimizer.{name}.{slot}": value
            for name, weight in self.weights.items()
            for slot, value in self.optimizer.state[weight].items()
            if slot != "step"
        }


def randomise(graph: plait.Graph, store: plait.Store) -> dict[str, torch.Tensor]:
    """Moves every weight and running statistic, so that no gain, bias or teacher hides a fault."""
    state = {}
    for info in graph.scope_root().states():
        if info.name == "step" or info.name.startswith("optimizer."):
            continue
        value = torch.from_numpy(np.array(store[info.name]))
        if info.parameter or ".running_" in info.name:
            fan_in = value[0].numel() if value.ndim > 1 else 1
            value += torch.empty_like(value).uniform_(-0.3, 0.3) / fan_in**0.5
        state[info.name] = nn.Parameter(value, info.trainable) if info.parameter else value
    return state


def worst_of(what: str, ours: Callable[[str], Any], theirs: Mapping[str, Any]) -> tuple[str, float]:
    """A tensor that should be zero is measured against them all. A failure names its tensor."""
    arrays = {n: torch.as_tensor(x).detach().double().numpy() for n, x in theirs.items()}
    whole = float(np.linalg.norm([np.linalg.norm(x) for x in arrays.values()])) or 1
    errors = {name: relative(ours(name), x, whole) for name, x in arrays.items()}
    error = worst(errors.values())
    culprit = max(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
    return (what if error <= TOLERANCES["f64"] else f"{what} ({culprit})"), error


@dataclass
class Method:
    """A few steps of a tiny recipe. The name's first word is the method."""

    name: str
    peer: Callable[[Step], None]
    backbone: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)  # of the recipe
    settings: Mapping[str, float | str] = field(default_factory=dict)
    prepare: Callable[[Step], None] | None = None  # may change the states before the first step
    steps: int = 2
    device: str = "reference"  # which compiles nothing

    def recipe(self) -> plait.Recipe:
        method = self.name.replace(",", " ").split()[0]
        task = TINY_TASK | {k: v for k, v in self.fields.items() if k in {*TINY_TASK, "channels"}}
        r = plait.recipe_defaults(method, self.backbone, **task)
        return replace(
            r, **TINY_FIELDS | dict(self.fields), settings={**r.settings, **self.settings}
        )

    def batch(self, r: plait.Recipe) -> dict[str, torch.Tensor]:
        info, shape = plait.method_describe(r.method), (r.batch, r.channels, r.height, r.width)
        inputs = {"images": torch.randint(256, shape, dtype=torch.uint8)}
        if info.labelled:
            inputs["labels"] = torch.randint(r.classes, (r.batch,), dtype=torch.int32)
        if info.indexed:
            inputs["indices"] = torch.randperm(r.image_count)[: r.batch]
        return inputs

    def compare(self, s: Step, store: plait.Store) -> Iterator[tuple[str, float]]:
        def gradient(name: str) -> Any:
            try:
                return s.plan[f"gradient.{name}"]
            except (plait.Error, KeyError):
                return np.zeros(s.weights[name].shape)

        metrics = takewhile(bool, (plait.method_metric(s.recipe.method, i) for i in count()))
        assert {"loss", *metrics} <= set(s.results), "the peer's results lack the loss or a metric"
        zeros = {name: torch.zeros_like(w) for name, w in s.weights.items()}
        yield worst_of("loss", s.plan.__getitem__, s.results)
        yield worst_of("gradients", gradient, zeros | s.gradients)
        yield worst_of("states", store.__getitem__, s.state)
        yield worst_of("moments", store.__getitem__, s.moments())

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        r, graph, store = self.recipe(), plait.Graph(), plait.Store(0)
        graph.recipe_step(r)
        plan = graph.compile(store, device=self.device)
        s = Step(r, plan, randomise(graph, store))
        if self.prepare:
            self.prepare(s)
        for name, value in s.state.items():
            store[name] = value.detach().numpy()
        errors = defaultdict(list)
        for s.number in range(self.steps):
            s.inputs, s.results = self.batch(r), {}
            plan.step(**s.inputs)
            self.peer(s)
            for what, error in self.compare(s, store):
                errors[what].append(error)
        yield from (Measure(what, worst(e), TOLERANCES["f64"]) for what, e in errors.items())
