"""What the compiler made of every CUDA kernel. Needs no GPU. Run it to print the table."""

import multiprocessing
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from itertools import product

import pytest
from benchbook.kernels.cuda.catalogue import catalogue
from benchbook.kernels.cuda.compiler import compile_kernel
from benchbook.kernels.cuda.toolchain import installed_cuda
from benchbook.workflow.base.collector import collect_rarely
from ptx.testing import require_package

# Pascal, which only the extra cu12 reaches. Otherwise Turing, Hopper and Blackwell.
CAPABILITIES = ((6, 1),) if installed_cuda() == 12 else ((7, 5), (9, 0), (12, 0))
DISASSEMBLER = "nvidia-cuda-nvdisasm"
OLDEST_DISASSEMBLED = (7, 5)  # that package comes with CUDA 13, which no longer reads Pascal's code
_CORES = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


@dataclass(frozen=True)
class Resources:
    registers: int
    shared_bytes: int
    local_bytes: int  # the stack frame, which includes the room for spills
    spill_bytes: int
    float64: bool


@dataclass(frozen=True)
class Loop:
    ffma: int
    instructions: int

    @property
    def share(self):
        return self.ffma / self.instructions


def require_disassembler(capability):
    if capability < OLDEST_DISASSEMBLED:
        pytest.skip("the disassembler does not read this target's code")
    require_package(DISASSEMBLER)


def compile_all(kernels):
    """(kernel, capability) -> Compiled, using every core for whatever is not in the product's cache."""
    jobs = list(product(kernels, CAPABILITIES))
    with ProcessPoolExecutor(_CORES, multiprocessing.get_context("spawn"), collect_rarely) as pool:
        # One process takes all the targets of a kernel, since they share most of the work.
        done = pool.map(compile_kernel, *zip(*jobs, strict=True), chunksize=len(CAPABILITIES))
        return dict(zip(jobs, done, strict=True))


def resources(compiled):
    """From the assembler's report. One that does not have these figures is an error, not a pass."""
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", compiled.log)
    used = re.search(r"Used (\d+) registers(?:.* (\d+) bytes smem)?", compiled.log)
    if not frames or not used:
        raise ValueError(f"the assembler's report has an unknown form:\n{compiled.log}")
    return Resources(
        registers=int(used[1]),
        shared_bytes=int(used[2] or 0),
        local_bytes=sum(int(stack) for stack, _, _ in frames),
        spill_bytes=sum(int(stores) + int(loads) for _, stores, loads in frames),
        float64=".f64" in compiled.ptx,
    )


def disassemble(cubin):
    (program,) = (file.locate() for file in metadata.files(DISASSEMBLER) if file.name == "nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run(
            [program, "-c", "-ndf", file.name], capture_output=True, text=True, check=True
        ).stdout


def hot_loop(sass):
    """The loop with the most FFMAs, or None. It counts every instruction on any path around the loop."""
    opcodes, successors = _flow(sass)
    predecessors = defaultdict(list)
    for source, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(source)
    latches = defaultdict(set)
    for source, targets in enumerate(successors):
        for head in (target for target in targets if target <= source):
            latches[head].add(source)
    loops = []
    for head, sources in latches.items():
        bodies = [_reaching(source, head, predecessors) for source in sources]
        body = set().union(
            *(each for each in bodies if head == 0 or 0 not in each)
        )  # or it is a mere jump back
        loops.append(Loop(sum(opcodes[i] == "FFMA" for i in body), len(body)))
    return max((loop for loop in loops if loop.ffma), key=lambda loop: (loop.ffma, -loop.share), default=None)


def _flow(sass):
    """Each instruction's opcode, and the instructions that may follow it."""
    labels, instructions = {}, []
    for label, guard, opcode, operands in re.findall(
        r"^(\.L\w+):|/\*[0-9a-f]{4,}\*/\s+(@!?\w+\s+)?(\w+)([^;\n]*);", sass, re.M
    ):
        if label:
            labels[label] = len(instructions)
        else:
            instructions.append((guard or re.search(r"\bU?P\d|DIV|CONV", operands), opcode, operands))
    successors = []
    for i, (conditional, opcode, operands) in enumerate(instructions):
        jumps = [labels[re.search(r"\.L\w+", operands.partition("`")[2])[0]]] if opcode == "BRA" else []
        falls = conditional or opcode not in ("BRA", "EXIT", "RET")
        successors.append([*jumps, i + 1] if falls else jumps)
    return [opcode for _, opcode, _ in instructions], successors


def _reaching(latch, head, predecessors):
    """The head, and the instructions that reach the latch without passing it."""
    body, pending = {head}, [latch]
    while pending:
        if (each := pending.pop()) not in body:
            body.add(each)
            pending += predecessors[each]
    return body


def main():
    kernels = catalogue()
    compiled = compile_all(kernels)
    with ThreadPoolExecutor(_CORES) as pool:
        readable = {key: each.cubin for key, each in compiled.items() if key[1] >= OLDEST_DISASSEMBLED}
        listings = dict(zip(readable, pool.map(disassemble, readable.values()), strict=True))
    width = max(len(kernel.name) for kernel in kernels)
    print(
        f"{'kernel':{width}}  target  threads  registers  shared  local  spill  float64  FFMA in the hot loop"
    )
    for (kernel, (major, minor)), each in compiled.items():
        used, loop = resources(each), hot_loop(listings.get((kernel, (major, minor)), ""))
        share = f"{loop.share:6.1%} ({loop.ffma} of {loop.instructions})" if loop else ""
        print(
            f"{kernel.name:{width}}  sm_{major}{minor}   {kernel.threads:7}  {used.registers:9}  "
            f"{used.shared_bytes:6}  {used.local_bytes:5}  {used.spill_bytes:5}  "
            f"{'yes' if used.float64 else 'no':>7}  {share}".rstrip()
        )


if __name__ == "__main__":
    main()
