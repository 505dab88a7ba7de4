"""Arrays in GPU memory, on the simulated driver."""

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from plait._arrays import DLPACK_CUDA, DLTensor, capsule_pointer


@pytest.fixture
def driver(monkeypatch: pytest.MonkeyPatch) -> ctypes.CDLL:
    """Once it is loaded, Plait finds it by its name."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    cuda = ctypes.CDLL(str(Path(os.environ.get("PLAIT_BUILD", "build"), "sim/libcuda.so.1")))
    context = ctypes.c_void_p()
    assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not cuda.cuCtxSetCurrent(context)
    return cuda


class OnDevice:
    """A copy of an array, exported as a GPU library would."""

    def __init__(self, cuda: ctypes.CDLL, array: np.ndarray) -> None:
        self.array, self.address, self.streams = array, ctypes.c_uint64(), list[int]()
        size = ctypes.c_size_t(array.nbytes)
        assert not cuda.cuMemAlloc_v2(ctypes.byref(self.address), size)
        assert not cuda.cuMemcpyHtoD_v2(self.address, ctypes.c_void_p(array.ctypes.data), size)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CUDA, 0)

    def __dlpack__(self, *, stream: int) -> Any:
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        tensor = DLTensor.from_address(capsule_pointer(capsule, b"dltensor"))
        tensor.data, tensor.device_type = self.address.value, DLPACK_CUDA
        return capsule


def test_gpu_memory_is_bound_in_stream_order(driver: Any, plan_of: Any, refused: Any) -> None:
    x = OnDevice(driver, np.float32([1, 2, 3]))
    plan = plan_of(lambda x: x * 2, device="cuda", stream=0)
    plan.step(x=x)
    assert plan["y"].tolist() == [2, 4, 6] and x.streams == [1]
    with refused("ARGUMENT", "compile with the stream"):
        plan_of(lambda x: x * 2, device="cuda").step(x=x)
    with refused("ARGUMENT", "is on cuda:0"):
        plan_of(lambda x: x * 2).step(x=x)
