"""Compiles every kernel for another CPU, and counts the vectors that its innermost loops keep on the stack.

Run as `BENCHBOOK_CPU_LANES=... spills.py TRIPLE CPU`. It prints JSON: (FMAs, spills) of each loop.
"""

import importlib
import json
import pkgutil
import re
import sys
from collections import defaultdict

from benchbook.kernels import cpu
from benchbook.kernels.cpu import fourier, reduction, sliding, winograd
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
    for name in ("sum", "max"):
        for kernel in (reduction._short_rows, reduction._long_rows, reduction._down_columns):
            yield f"reduction.{kernel.__name__}.{name}", kernel(name)
    yield "sliding.slide", sliding._slider(3, 2)


def loops(assembly):
    """The FMAs and spills of each innermost loop, by the notes that LLVM leaves on its basic blocks."""
    bodies, innermost = defaultdict(str), []
    for block in re.split(r"^(?=\.LBB|(?:#|//) %bb\.)", assembly, flags=re.MULTILINE):
        label = re.match(r"\.L(BB\w+):", block)
        if label and "This Inner Loop Header" in block:
            innermost.append(label[1])
            bodies[label[1]] += block
        elif member := re.search(r"in Loop: Header=(BB\w+)", block):
            bodies[member[1]] += block
    return [
        (len(_FMA.findall(bodies[each])), len(_VECTOR_ON_STACK.findall(bodies[each]))) for each in innermost
    ]


def assembly_of(kernel, triple, name):
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=name, opt=3)
    machine.set_asm_verbosity(True)
    module = binding.parse_bitcode(kernel.compiled._library._get_module_for_linking().as_bitcode())
    module.triple, module.data_layout = triple, str(machine.target_data)
    return machine.emit_assembly(module)


if __name__ == "__main__":
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    print(json.dumps({name: loops(assembly_of(kernel, *sys.argv[1:])) for name, kernel in kernels()}))
