"""A workload's own module on a GPU. It is captured and guarded as a user's module is."""

from .torch_compiler import CompiledModuleProgram
from .torch_peer import PeerModuleProgram
from .user_cuda import DeviceModuleProgram


class EagerOnGpu(DeviceModuleProgram, PeerModuleProgram):
    pass


class CompiledOnGpu(DeviceModuleProgram, CompiledModuleProgram):
    pass
