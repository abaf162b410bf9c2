"""Checks a real, trained ResNet-50 against ONNX Runtime: real_resnet50.py FILE [ENGINE...]

If FILE is missing, microsoft/resnet-50 is downloaded from Hugging Face and exported there at a fixed batch of
1, which needs torch, transformers and onnxscript. ONNX Runtime runs the file as it stands, one image at a
time. The reference and each engine (by default numba-cpu) run our reading of it, at batch 1 and 8. The status
is 1 if any is off by more than the limit.
"""

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from benchbook.kernels import reference
from benchbook.workflow.base.errors import InputError, exits_cleanly, unknown
from benchbook.workflow.engines.catalogue import BUILT_IN
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.report.terminal import print_table
from benchbook.workflow.workloads.definitions import definition_of
from benchbook.workflow.workloads.onnx.reader import read_model
from benchbook.workflow.workloads.streams import Streams
from numpy.typing import NDArray

LIMIT = 1e-4  # This bounds both the relative L2 error and the largest difference in a logit.


def export(path: Path) -> None:
    torch, transformers = import_module("torch"), import_module("transformers")
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, external_data=False, verbose=False)


def logits(path: Path, batch: int, engines: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yields the logits of ONNX Runtime, then of the reference, and then of each engine."""
    network = read_model(path).at_batch(batch).problem
    assert network.op == "network" and network.layers
    inputs = definition_of(network, path).inputs(Streams(0), ("fw",))
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this as it is imported.
    session = import_module("onnxruntime").InferenceSession(path, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    yield "", np.concatenate([session.run(None, {name: image[None]})[0] for image in inputs["data"]])
    yield "reference", reference.logits(network, inputs)
    for engine in engines:
        adapter = import_module(f"benchbook.workflow.engines.{BUILT_IN[engine].adapter}")
        program = adapter.prepare(network, Setup(1, ("fw",), BUILT_IN[engine].device, model=path))
        program.load(inputs)
        program.runner("fw", 1)()
        yield engine, program.read("logits")


def main() -> int:
    if len(sys.argv) < 2:
        raise InputError(__doc__.splitlines()[0])
    path, engines = Path(sys.argv[1]), sys.argv[2:] or ["numba-cpu"]
    for engine in set(engines) - BUILT_IN.keys():
        raise InputError(unknown("engine", engine, BUILT_IN))
    if not path.exists():
        export(path)
    rows, agree = [], True
    for batch in (1, 8):
        found = logits(path, batch, engines)
        _, right = next(found)
        for name, got in found:
            errors = np.linalg.norm(got - right) / np.linalg.norm(right), np.abs(got - right).max()
            agree &= all(error <= LIMIT for error in errors)
            rows.append([name, batch, *(f"{error:.1e}" for error in errors)])
    heads = ["against ONNX Runtime", "batch", "relative error", "largest difference"]
    print_table(heads, rows, heads[1:])
    return 0 if agree else 1


if __name__ == "__main__":
    with exits_cleanly():
        sys.exit(main())
