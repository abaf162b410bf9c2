"""Runs a command on the stand-in, with test doubles in place of `torch.cuda` and CuPy."""

import os
import sys
from importlib import import_module
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
variables = import_module("stand_in.building").environment(doubles=True)
os.execvpe(sys.argv[1], sys.argv[1:], variables | {k: v for k, v in os.environ.items() if k not in variables})
