"""Python that C calls: host nodes, gradient rules and hooks."""

import gc
from typing import Any

import numpy as np
import pytest

import plait

X = np.float32([1, 2, 3])


def fail(*arguments: Any) -> Any:
    raise KeyError("mine")


def on_host(x: plait.Tensor, *functions: Any) -> plait.Tensor:
    return plait.host(x.graph / "mine", [x], x.dtype, x.shape, *functions)


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_a_host_node_and_its_gradient_outlive_the_graph(plan_of: Any, device: str) -> None:
    def build(x: plait.Tensor) -> plait.Tensor:
        y = on_host(x, lambda x: x**3, lambda i, dy, y, x: dy * 3 * y / x)
        return y + (y * 10).grad([x])[0]

    plan = plan_of(build, device=device)
    gc.collect()
    plan.step(x=X)
    np.testing.assert_allclose(plan["y"], X**3 + 30 * X**2)


def test_a_host_functions_exception_comes_back_and_changes_no_state(refused: Any) -> None:
    graph, store, behaviours = plait.Graph(), plait.Store(), []
    total = (graph / "sum").state("x", "f32", 3)
    total.assign(total + on_host(graph.input("x", "f32", 3), lambda x: behaviours.pop()(x)))
    plan = graph.compile(store, device="cpu")
    for behaviour, outcome in [
        (fail, pytest.raises(KeyError, match="mine")),
        (lambda x: x[:2], refused("SHAPE", "host function")),
        (lambda x: plan.step(), refused("ARGUMENT", "callback")),
        (lambda x: store["sum.x"], refused("ARGUMENT", "callback")),
    ]:
        behaviours.append(behaviour)
        with outcome:
            plan.step(x=X)
    behaviours.append(lambda x: x)
    plan.step()
    np.testing.assert_array_equal(store["sum.x"], X)


def test_a_custom_gradient(plan_of: Any, refused: Any) -> None:
    def gradient_by(rule: Any) -> Any:
        return lambda x: plait.custom_gradient(x.floor(), [x], lambda dy: rule(dy, x)).grad([x])[0]

    plan = plan_of(gradient_by(lambda dy, x: [dy * x * 2]))
    plan.step(x=X)
    np.testing.assert_array_equal(plan["y"], 2 * X)
    with pytest.raises(KeyError, match="mine"):
        plan_of(gradient_by(fail))
    with refused("LENGTH"):
        plan_of(gradient_by(lambda dy, x: []))


def test_hooks(plan_of: Any, refused: Any) -> None:
    logs, tasks = [], []
    hooks = plait.HOOKS(log=lambda *a: logs.append(a), progress=lambda *a: tasks.append(a))
    plan_of(lambda x: x + 1, device="cpu", hooks=hooks)
    assert logs[0][0] is plait.LogLevel.INFO and isinstance(logs[0][1], str)
    assert tasks[-1][0] == "compile" and tasks[-1][1] == tasks[-1][2]
    with refused("CANCELLED"):
        plan_of(lambda x: x + 1, device="cpu", hooks=plait.HOOKS(progress=lambda *a: False))
    for hooks in (plait.HOOKS(progress=fail), plait.HOOKS(log=fail)):
        with pytest.raises(KeyError, match="mine"):
            plan_of(lambda x: x + 1, device="cpu", hooks=hooks)
