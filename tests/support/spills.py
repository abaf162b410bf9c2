"""Compiles every kernel for another CPU, and counts the vectors that its innermost loops keep on the stack.

Run as `BENCHBOOK_CPU_LANES=... spills.py TRIPLE CPU [KERNEL...]`. It prints (FMAs, spills) as JSON.
"""

import importlib
import json
import pkgutil
import re
import sys

from benchbook.kernels import cpu
from benchbook.kernels.cpu.conv import depthwise, fourier, transform_product, winograd
from benchbook.kernels.cpu.conv.transform_basis import Role
from benchbook.kernels.cpu.layers import reduction
from benchbook.kernels.cpu.runtime.compiler import Kernel
from benchbook.kernels.toom_cook import transposed
from llvmlite import binding

_FMA = re.compile(r"\s(vfn?m(add|sub)\d+ps|fml[as])\s")
_VECTOR_ON_STACK = re.compile(r"(64|16|32)-byte (Folded )?(Spill|Reload)")


def kernels():
    for module in pkgutil.walk_packages(cpu.__path__, f"{cpu.__name__}."):
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(value, Kernel) and value._function.__module__ == module.name:
                yield f"{module.name.rpartition('.')[2]}.{name}", value
    largest = winograd._matrices(winograd.Winograd(6, 3))
    yield "winograd.spread", winograd._spreader(largest[Role.WINDOW])
    yield "winograd.collect", winograd._collector(transposed(largest[Role.TILE]), False)
    yield "transform_product._multiply", transform_product._multiplier(False)
    yield "transform_product._multiply.transposed", transform_product._multiplier(True)
    yield "fourier.spread", fourier._spreader(16)
    yield "fourier.collect", fourier._collector(16)
    for name in ("sum", "max"):
        for kernel in (reduction._short_rows, reduction._long_rows, reduction._down_columns):
            yield f"reduction.{kernel.__name__}.{name}", kernel(name)
    yield "depthwise.correlate", depthwise._gradient_kernel(3, 1)
    yield "depthwise.slide", depthwise._depthwise_kernel(3, 2)


def loops(assembly):
    """Returns (FMAs, spills) for each basic block with FMAs in an innermost loop, from LLVM's comments."""
    innermost = set(
        re.findall(r"^\.L(BB\w+):[^\n]*(?:\n\s*(?:#|//)[^\n]*)*?This Inner Loop Header", assembly, re.M)
    )
    found = []
    for block in re.split(r"^(?=\.LBB|(?:#|//) %bb\.)", assembly, flags=re.M):
        loop = re.search(r"in Loop: Header=(BB\w+)", block) or re.match(r"\.L(BB\w+):", block)
        if loop and loop[1] in innermost:
            body = re.split(r"^\s(?:j\w+|b\.\w+|cbn?z|tbn?z)\s", block, flags=re.M)[0]
            if fmas := len(_FMA.findall(body)):
                found.append((fmas, len(_VECTOR_ON_STACK.findall(body))))
    return found


def assembly_of(kernel, triple, name):
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=name, opt=3)
    machine.set_asm_verbosity(True)
    module = binding.parse_bitcode(kernel.compiled._library._get_module_for_linking().as_bitcode())
    module.triple, module.data_layout = triple, str(machine.target_data)
    return machine.emit_assembly(module)


if __name__ == "__main__":
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    triple, target, *only = sys.argv[1:]
    chosen = [(name, kernel) for name, kernel in kernels() if name in (only or [name])]
    print(json.dumps({name: loops(assembly_of(kernel, triple, target)) for name, kernel in chosen}))
