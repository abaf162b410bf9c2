"""Sets which GPU the stand-in imitates and which faults it has. An environment variable carries them."""

import json
import os
from dataclasses import dataclass, field

VARIABLE = "CUDA_STAND_IN"
NAME = "benchbook stand-in"  # the product knows this name, and keeps records with it out of real stores


@dataclass(frozen=True)
class Settings:
    capability: tuple[int, int] = (9, 0)
    driver_version: int = 13000
    multiprocessors: int = 4
    memory_bytes: int = 256 << 20
    l2_bytes: int = 1 << 16
    busy_percent: int = 0  # what NVML reports of other processes
    failing: dict[str, str] = field(default_factory=dict)  # the calls that fail, with the status of each
    # Makes PyTorch's convolutions 1% wrong: "autotuned" when cuDNN benchmarks, "on" whenever cuDNN is
    # enabled.
    inexact: str = ""

    # The clock is made up. A kernel is slow, so that the harness's warm-up needs few runs of the interpreter.
    kernel_s: float = 0.1
    instruction_s: float = 1e-7  # for each instruction of a warp
    bytes_per_s: float = 1e8  # of a copy or a fill
    launch_s: float = 1e-4  # the host's time for queueing a kernel or a graph


SETTINGS = Settings(**json.loads(os.environ.get(VARIABLE, "{}")))
