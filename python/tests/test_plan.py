"""Running a step: arrays, stores, lifetimes and threads."""

import gc
import itertools
import shutil
import sys
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import plait


def test_arrays_are_bound_without_a_copy_and_kept_alive(plan_of: Any) -> None:
    plan, x = plan_of(lambda x: x * 2), np.zeros(3, np.float32)
    plan.bind("x", x)
    x += 4
    watch = weakref.ref(x)
    del x
    plan.step()
    assert plan["y"].tolist() == [8, 8, 8] and watch() is not None
    plan.step(x=np.frombuffer(np.float32([1, 2, 3]).tobytes(), np.float32))  # read-only
    assert plan["y"].tolist() == [2, 4, 6] and watch() is None


def test_arrays_that_do_not_fit_are_refused(plan_of: Any, refused: Any) -> None:
    plan = plan_of(lambda x: x * 2, (2, 3))
    with refused("ARGUMENT", "not bound"):
        plan.step()
    for status, array in [
        ("PRECISION", np.zeros((2, 3), np.int32)),
        ("PRECISION", np.zeros((2, 3), np.float16)),
        ("SHAPE", np.zeros((3, 2), np.float32)),
        ("ARGUMENT", np.zeros((3, 2), np.float32).T),
    ]:
        with refused(status, "x: "):
            plan.step(x=array)
    with refused("ARGUMENT", "no input"):
        plan.step(z=np.zeros(1))
    with pytest.raises(TypeError, match="DLPack"):
        plan.step(x=[1, 2])


def test_posting(plan_of: Any) -> None:
    plan = plan_of(lambda x: x.sum())
    for value in (1, 2):
        plan.step(x=np.full(3, value, np.float32))
        plan.post("y")
    assert [plan.collect("y"), plan.collect("y")] == [3, 6]


def test_a_store_is_a_mapping(tmp_path: Path, refused: Any) -> None:
    store, loaded, weights = plait.Store(7), plait.Store(), np.arange(6.0).reshape(2, 3).T
    store["w"] = weights
    store.save(tmp_path / "é.safetensors")
    loaded.load(tmp_path / "é.safetensors")
    assert list(loaded) == ["seed", "w"] and "v" not in loaded and loaded["seed"] == 7
    np.testing.assert_array_equal(loaded["w"], weights)
    with refused("IO"):
        loaded.load(tmp_path / "missing")


@pytest.mark.parametrize("order", [*itertools.permutations(["graph", "x", "store", "plan"])])
def test_any_order_of_dropping(order: tuple[str, ...]) -> None:
    live: dict[str, Any] = {"graph": plait.Graph(), "store": plait.Store()}
    live["x"] = live["graph"].step_count()
    live["x"].output("y")
    live["plan"] = live["graph"].compile(live["store"], device="reference")
    watches = [weakref.ref(thing) for thing in live.values()]
    for name in order:
        del live[name]
        assert "x" not in live or (live["x"] + 1).dtype is plait.Dtype.I64
        assert "store" not in live or live["store"]["step"] >= 0
        if "plan" in live:
            live["plan"].step()
            assert live["plan"]["y"] == order.index(name)
    assert not any(watch() for watch in watches)


def test_a_finalizer_that_comes_too_late_gets_an_error(plan_of: Any) -> None:
    outcomes = []

    class Owner:
        def __del__(self) -> None:
            try:
                self.plan.step()
            except plait.Error as error:
                outcomes.append(str(error))

    gc.collect()
    plan = plan_of(lambda x: x)
    owner = Owner()
    owner.plan, owner.cycle = plan, owner
    del plan, owner
    gc.collect()
    assert outcomes == ["ARGUMENT: the plan is null"]


def test_a_step_releases_the_gil(plan_of: Any) -> None:
    """With switching off, the other thread can run only while a step lets go."""
    plan, go, ran = plan_of(lambda x: x @ x, (64, 64)), threading.Event(), []
    plan.bind("x", np.ones((64, 64), np.float32))
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        released = any(plan.step() or ran for _ in range(10000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert released


def test_threads_take_turns_on_one_store() -> None:
    graph, store = plait.Graph(), plait.Store()
    graph.step_count().output("y")
    plans = [graph.compile(store, device="reference") for _ in range(2)] * 2
    threads = [threading.Thread(target=lambda p=p: [p.step() for _ in range(2000)]) for p in plans]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert store["step"] == 8000


def test_a_notebook_shows_svg(plan_of: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    plan = plan_of(lambda x: x.exp())
    assert plan._repr_svg_().startswith("<svg")
    monkeypatch.setenv("PATH", "/nowhere")
    assert plan._repr_svg_() is None
