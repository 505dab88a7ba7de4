"""Tests that need PyTorch, and so run under `make parity`."""

from typing import Any

import torch

import plait


def test_tensors_are_bound_without_a_copy_and_kept_alive(plan_of: Any, refused: Any) -> None:
    plan, whole = plan_of(lambda x: x * 2), torch.zeros(2, 3)
    plan.bind("x", whole[1])
    whole[1] += 4
    del whole
    plan.step()
    assert torch.from_dlpack(plan["y"]).tolist() == [8, 8, 8]
    with refused("ARGUMENT", "dense"):
        plan.bind("x", torch.zeros(3, 2)[:, 0])
    with refused("PRECISION"):
        plan.bind("x", torch.zeros(3, dtype=torch.bfloat16))


def test_a_store_takes_a_state_dict() -> None:
    store, layer = plait.Store(), torch.nn.Linear(2, 3)
    for name, tensor in layer.state_dict().items():
        store[name] = tensor
    assert torch.equal(torch.from_numpy(store["weight"]), layer.weight)
