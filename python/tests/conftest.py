from collections.abc import Callable
from typing import Any

import pytest

import plait

Build = Callable[[plait.Tensor], plait.Tensor]


@pytest.fixture
def plan_of() -> Callable[..., plait.Plan]:
    """Compiles y = build(x), on the device that needs no compiler unless told otherwise."""

    def make(build: Build, shape: Any = (3,), dtype: str = "f32", **options: Any) -> plait.Plan:
        graph = plait.Graph()
        build(graph.input("x", dtype, shape)).output("y")
        return graph.compile(plait.Store(), **{"device": "reference", **options})

    return make


@pytest.fixture
def refused() -> Callable[..., Any]:
    """`with refused("SHAPE", "words"):` wants that status, with those words in its message."""
    return lambda status, words="": pytest.raises(plait.Error, match=f"^{status}: .*{words}")
