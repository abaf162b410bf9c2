"""Compiles every kernel for another CPU, and lists the innermost loops of FMAs that keep vectors on the stack.

Run as `BENCHBOOK_CPU_LANES=... spills.py TRIPLE CPU`. It prints JSON: (FMAs, spills) of each loop.
"""

import importlib
import json
import pkgutil
import re
import sys

from benchbook.kernels import cpu
from benchbook.kernels.cpu import fourier, sliding, winograd
from benchbook.kernels.cpu.compiler import Kernel
from benchbook.kernels.cpu.linear import transposed
from benchbook.kernels.cpu.tiling import Role
from llvmlite import binding

_FMA = re.compile(r"\s(vfn?m(add|sub)\d+ps|fml[as])\s")
_VECTOR_ON_STACK = re.compile(r"(64|16|32)-byte (Folded )?(Spill|Reload)")


def kernels():
    for module in pkgutil.iter_modules(cpu.__path__):
        for name, value in vars(importlib.import_module(f"{cpu.__name__}.{module.name}")).items():
            if isinstance(value, Kernel) and value._function.__module__.endswith(f".{module.name}"):
                yield f"{module.name}.{name}", value
    largest = winograd._matrices(6, 3)
    yield "winograd.spread", winograd._spreader(largest[Role.WINDOW])
    yield "winograd.collect", winograd._collector(transposed(largest[Role.TILE]))
    yield "fourier.spread", fourier._spreader(16)
    yield "fourier.collect", fourier._collector(16)
    yield "sliding.slide", sliding._slider(3, 2)


def loops(assembly):
    """The FMAs and spills of each block that jumps back to its own start."""
    for label, body in re.findall(r"^(\.LBB\w+):(.*?)(?=^\.LBB|\Z)", assembly, re.MULTILINE | re.DOTALL):
        if jump := re.search(rf"\s(j\w+|b\.\w+|cbn?z)\s.*{re.escape(label)}\b", body):
            loop = body[: jump.start()]
            if fmas := len(_FMA.findall(loop)):
                yield fmas, len(_VECTOR_ON_STACK.findall(loop))


def assembly_of(kernel, triple, name):
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=name, opt=3)
    machine.set_asm_verbosity(True)
    module = binding.parse_bitcode(kernel.compiled._library._get_module_for_linking().as_bitcode())
    module.triple, module.data_layout = triple, str(machine.target_data)
    return machine.emit_assembly(module)


if __name__ == "__main__":
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    print(json.dumps({name: list(loops(assembly_of(kernel, *sys.argv[1:]))) for name, kernel in kernels()}))
