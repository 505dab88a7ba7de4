"""Declaring a step: what is derived from the headers, operators, and errors."""

import copy
import pickle
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import plait

X = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)


def test_every_declared_function_is_reachable() -> None:
    headers = (Path(__file__).parents[2] / "include/plait").glob("*.h")
    text = "".join(header.read_text("utf-8") for header in headers)
    names = re.findall(r"^PLAIT_API [^(]*?(plait_\w+)\(", text, re.M)
    assert len(names) > 100
    assert [name for name in names if not hasattr(plait.lib, name)] == []
    assert plait.call("plait_shape_count", (2, 3)) == 6


def test_options_have_their_macros_defaults() -> None:
    assert (plait.ADAMW().lr, plait.LARS().lr, plait.SGD().decay_all) == (1e-3, 0.2, True)
    assert (plait.COMPILE().device, plait.PARAMETER_GROUP().lr_scale) == ("auto", 1)
    assert plait.SGD().kind is plait.OptimizerKind.SGD
    assert "torch.nn.functional.conv2d" in str(plait.conv2d.__doc__)
    with pytest.raises(AttributeError, match="learning_rate"):
        plait.SGD().learning_rate = 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (1 - x) * 2 / (x + 3) - 1 / x + np.float32(2) * -x,
        lambda x: x**3 + x**-2 + x**0.5 + x**1.5 + x**0 + abs(x - 9) % 4 + x // 5,
        lambda x: (x > 3) & (x <= 20) ^ (x == 7) | ~(x != 22) | (24 <= x),  # noqa: SIM300
        lambda x: x[0] @ x[1].T,
        lambda x: x[-1, None, ::-2, 1:],
        lambda x: x[..., None, 2],
    ],
)
def test_operators_are_numpys(plan_of: Any, f: Any) -> None:
    plan = plan_of(f, X.shape)
    plan.step(x=X)
    assert (plan["y"].shape, plan["y"].dtype) == (f(X).shape, f(X).dtype)
    np.testing.assert_allclose(plan["y"], f(X), rtol=1e-6)


def test_integers_take_numbers_only_exactly(plan_of: Any, refused: Any) -> None:
    plan = plan_of(lambda x: x + (2**60 + 1), (1,), "i64")
    plan.step(x=np.array([1]))
    assert plan["y"][0] == 2**60 + 2
    x = plait.Graph().input("x", "i32", 3)
    for mistake in (lambda: x * 0.5, lambda: x / 2, lambda: x + 2**31, lambda: (x < 0).where(1, 2)):
        with refused("PRECISION"):
            mistake()


def test_an_error_is_raised_at_once_and_sticks(refused: Any) -> None:
    graph = plait.Graph()
    x = plait.linear(graph / "net" / "fc", graph.input("x", "f32", (2, 3)), 4)
    with refused("SHAPE", "net.fc.*matmul") as caught:
        x @ x
    assert pickle.loads(pickle.dumps(caught.value)).status is plait.Status.SHAPE
    with refused("SHAPE", "matmul"):
        graph.compile(None)


def test_bad_arguments(refused: Any) -> None:
    graph = plait.Graph()
    x = graph.input("x", "f32", (1, 3, 4, 4))
    with refused("ARGUMENT", "one of f32"):
        x.cast("f8")
    with refused("ARGUMENT", "null character"):
        graph / "a\0b"
    with refused("LIMIT", "rank"):
        x.reshape([1] * 9)
    with refused("LENGTH", "3 channels"):
        x.augment(2, means=[0.5])
    with refused("LENGTH"):
        plait.apply_gradients([x, x], [x], plait.SGD())
    for mistake in (lambda: x + "1", lambda: bool(x), lambda: copy.copy(graph), lambda: x.sum(0.5)):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(IndexError):
        x[1]
    with refused("ARGUMENT", "graph"):
        x + plait.Graph().scalar("f32", 1)


def test_scopes_states_and_gradients() -> None:
    graph = plait.Graph()
    net, x = graph / "net", graph.input("x", "f32", (2, 3))
    net.views, net.training = 2, False
    assert ((net / "a").views, (net / "a").training, (net / "ü").path()) == (2, False, "net.ü")
    y = net.linear(x, 4)
    states = [(state.name, state.tensor.shape, state.trainable) for state in net.states()]
    assert states == [("net.weight", (4, 3), True), ("net.bias", (4,), True)]
    dx, none = y.grad([x, graph.input("unused", "f32", ())])
    assert (dx.shape, none) == ((2, 3), None)


def test_data_sets_are_checked(refused: Any) -> None:
    features = np.eye(4)
    rows = plait.Labelled(features, [0, 1, 0, 1])
    with refused("SHAPE", "labels"):
        plait.knn(plait.Labelled(features, [0, 1]), rows)
    with refused("CLASSES"):
        plait.Labelled(features, [0.5, 1, 0, 1])
    recipe = replace(plait.recipe_defaults("byol", None), height=32)
    with refused("SHAPE", "image"):
        plait.recipe_embed(recipe, plait.Store(), np.zeros((2, 1, 28, 28), np.uint8))
