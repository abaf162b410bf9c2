"""Finds the vector width of the CPU that numba compiles for, and the register tile that suits it."""

import os

from llvmlite import binding
from numba.core.registry import cpu_target

# This is (triple, CPU name, features), with NUMBA_CPU_NAME and NUMBA_CPU_FEATURES already applied.
MACHINE: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()

_PROBE = """
define <16 x float> @probe(<16 x float> %x) {
  %y = fmul <16 x float> %x, %x
  ret <16 x float> %y
}
"""


def native_lanes(triple: str, cpu: str, features: str) -> int:
    """Returns the floats in a vector register. It asks LLVM, since a CPU's name implies unlisted features."""
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    assembly = machine.emit_assembly(binding.parse_assembly(_PROBE))
    return 16 if "zmm" in assembly else 8 if "ymm" in assembly else 4


def _register_file() -> tuple[int, int]:
    """Returns the number of floats in a vector register, and the number of such registers.

    A width that is forced with BENCHBOOK_CPU_LANES imitates NEON (4), AVX2 (8) or AVX-512 (16).
    """
    forced = os.environ.get("BENCHBOOK_CPU_LANES")
    if not forced:
        lanes = native_lanes(*MACHINE)
        return lanes, 32 if lanes == 16 or MACHINE[0].startswith(("aarch64", "arm64")) else 16
    if forced not in ("4", "8", "16"):
        raise ValueError(f"BENCHBOOK_CPU_LANES must be 4, 8 or 16, not {forced!r}")
    return int(forced), 16 if forced == "8" else 32


LANES, REGISTERS = _register_file()

# The tile takes three quarters of the registers. The rest hold one row of B and one value of A.
TILE_ROWS = 6
TILE_VECTORS = REGISTERS // 8
TILE_COLUMNS = TILE_VECTORS * LANES

LINE = 16  # A cache line holds this many floats.
