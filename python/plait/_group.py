"""Groups of processes."""

from __future__ import annotations

from . import _api as api
from ._core import check, ffi, lib


class Group(api.GroupMethods, c_type="plait_group *"):
    """The processes that mpirun or srun started, or those of a communicator.

    `communicator` and `nccl` are addresses, such as mpi4py's `comm.handle`.
    """

    _free = lib.plait_group_free

    def __init__(self, communicator: int = 0, nccl: int = 0) -> None:
        options, made = ffi.new("plait_group_options *"), ffi.new("plait_group **")
        options.size = ffi.sizeof(options[0])
        options.communicator = ffi.cast("void *", communicator)
        options.nccl = ffi.cast("void *", nccl)
        check(lib.plait_group_new(options, made))
        self._own(made[0])
