"""The kinds of row in the table. Each measures errors, and says how large they may be."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

import plait

TOLERANCES = {"f64": 1e-9, "f32": 1e-4}
NUMPY_TYPES = {"f64": np.float64, "f32": np.float32}
PLAIT_TYPES = {"float64": "f64", "float32": "f32", "int64": "i64", "uint8": "u8"}


class Measure(NamedTuple):
    what: str
    error: float
    limit: float


class Skipped(Exception):
    """A row lacks what it needs."""


def relative(ours: Any, theirs: Any, whole: float = 0) -> float:
    """|ours - theirs| / |theirs|. What should be zero is measured against `whole` instead."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    assert ours.shape == theirs.shape, f"{ours.shape} is not {theirs.shape}"
    norm = np.linalg.norm(theirs)
    assert norm or whole, "the peer gives only zeros, which would prove nothing"
    return float(np.linalg.norm(ours - theirs) / (norm if norm > 1e-12 * whole else whole))


def worst(errors: Any) -> float:
    return float(np.max(list(errors)))  # unlike max(), it passes NaN on


def evaluate(
    build: Callable[[plait.Graph], plait.Tensor], steps: int = 1, device: str = "cpu"
) -> np.ndarray:
    """What a graph without inputs gives in each of some steps."""
    graph = plait.Graph()
    build(graph).output("y")
    plan, values = graph.compile(plait.Store(), device=device), []
    for _ in range(steps):
        plan.step()
        values.append(plan["y"])
    return np.stack(values)


def randomised(module: nn.Module) -> nn.Module:
    """Default gains, biases and statistics would hide mistakes. Every value is exact in f32."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            for values in (norm.weight, norm.running_var):
                if values is not None:
                    nn.init.uniform_(values, 0.5, 1.5)
            for centred in (norm.bias, norm.running_mean):
                if centred is not None:
                    nn.init.uniform_(centred, -0.3, 0.3)
    return module.float().double()


def named(module: nn.Module, prefix: str, names: Mapping[str, str]) -> dict[str, torch.Tensor]:
    """The module's parameters and statistics by Plait's names. `names` replaces parts of them."""
    found = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        for theirs, ours in names.items():
            name = name.replace(theirs, ours)
        if tensor.is_floating_point():
            found[prefix + name] = tensor
    return found


def store_of(states: Mapping[str, torch.Tensor], dtype: str, seed: int = 0) -> plait.Store:
    store = plait.Store(seed)
    for name, tensor in states.items():
        store[name] = tensor.detach().numpy().astype(NUMPY_TYPES[dtype])
    return store


@dataclass
class Op:
    """A value, its gradient for every input and parameter, and the statistics that it moves.

    Plait runs in f64 and in f32, and the peer in f64 on the same numbers.
    """

    name: str
    inputs: Sequence[tuple[int, ...] | np.ndarray]  # a shape stands for random normal numbers
    ours: Callable[..., plait.Tensor]  # of the inputs, after a scope if the peer is a module
    theirs: Callable[..., torch.Tensor]
    names: Mapping[str, str] = field(default_factory=dict)
    f32_gradients: bool = True  # in a deep network, one ReLU's flipped sign moves them by 1e-3
    tolerance: float = 0  # where the peer's definition differs a little
    device: str = "cpu"  # "reference" saves compiling a large network

    def measures(self) -> Iterator[Measure]:
        for dtype, limit in TOLERANCES.items():
            for what, error in self.errors(dtype).items():
                if dtype == "f64" or what != "gradient" or self.f32_gradients:
                    yield Measure(f"{dtype} {what}", error, max(limit, self.tolerance))

    def errors(self, dtype: str) -> dict[str, float]:
        torch.manual_seed(0)
        given = [torch.randn(x) if isinstance(x, tuple) else torch.tensor(x) for x in self.inputs]
        xs = [x.float().double().requires_grad_() if x.is_floating_point() else x for x in given]
        layer = isinstance(self.theirs, nn.Module)
        states = named(randomised(self.theirs), "layer.", self.names) if layer else {}
        store = store_of(states, dtype)
        y = self.theirs(*xs)
        dy = torch.randn(y.shape).double()
        leaves = {f"x{i}": x for i, x in enumerate(xs)} | states
        leaves = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
        found = torch.autograd.grad(y, list(leaves.values()), dy, materialize_grads=True)

        graph, arrays = plait.Graph(), {}
        for name, x in [*((f"x{i}", x) for i, x in enumerate(xs)), ("dy", dy)]:
            array = x.detach().numpy()
            arrays[name] = array.astype(NUMPY_TYPES[dtype]) if x.is_floating_point() else array
        tensors = {n: graph.input(n, PLAIT_TYPES[a.dtype.name], a.shape) for n, a in arrays.items()}
        scope = [graph / "layer"] if layer else []
        result = self.ours(*scope, *(tensors[f"x{i}"] for i in range(len(xs))))
        result.output("y")
        tensors |= {state.name: state.tensor for state in (graph / "layer").states()}
        assert set(tensors) == {*arrays, *states}, f"the states are {list(tensors)}"
        gradients = (result * tensors["dy"]).grad([tensors[name] for name in leaves])
        for name, gradient in zip(leaves, gradients, strict=True):
            (tensors[name] * 0 if gradient is None else gradient).output(f"d{name}")
        plan = graph.compile(store, device=self.device)
        plan.step(**arrays)

        whole = float(torch.cat([g.flatten() for g in found]).norm())
        pairs = zip(leaves, found, strict=True)
        errors = {
            "value": relative(plan["y"], y.detach()),
            "gradient": worst(relative(plan[f"d{name}"], g, whole) for name, g in pairs),
        }
        if statistics := [name for name in states if name not in leaves]:
            errors["statistics"] = worst(relative(store[n], states[n]) for n in statistics)
        return errors


@dataclass
class Same:
    """Two ways to the same numbers."""

    name: str
    both: Callable[[], tuple[Any, Any]]  # ours, theirs
    tolerance: float = TOLERANCES["f64"]

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        yield Measure("value", relative(*self.both()), self.tolerance)


@dataclass
class Descent:
    """Twelve steps of an optimizer on a linear layer, in f64, with new inputs in each."""

    name: str
    ours: Callable[[plait.Scope], plait.Optimizer]  # of the layer's scope
    theirs: Callable[[nn.Parameter, nn.Parameter], torch.optim.Optimizer]  # of weight and bias
    accumulate: int = 1

    def measures(self) -> Iterator[Measure]:
        torch.manual_seed(0)
        layer = nn.Linear(5, 4).double()
        states, optimizer = named(layer, "layer.", {}), self.theirs(layer.weight, layer.bias)
        graph, store = plait.Graph(), store_of(states, "f64")
        loss = plait.linear(graph / "layer", graph.input("x", "f64", (3, 5)), 4).sin().mean()
        loss.minimize(self.ours(graph / "layer"))
        plan = graph.compile(store, device="cpu")
        for step, x in enumerate(torch.randn(12, 3, 5).double(), 1):
            plan.step(x=x)
            (layer(x).sin().mean() / self.accumulate).backward()
            if step % self.accumulate == 0:
                optimizer.step()
                layer.zero_grad()
        error = worst(relative(store[name], weight.detach()) for name, weight in states.items())
        yield Measure("f64 weights", error, TOLERANCES["f64"])
