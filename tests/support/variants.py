"""Made-up records in several number types, of workload files, and of engines with params."""

from dataclasses import replace

from benchbook.kernels.problems import Layer, Network, Outline, Tensor, UserProblem
from benchbook.workflow.base.values import encoded, spelt
from benchbook.workflow.records.schema import Engine
from benchbook.workflow.workloads.dtypes import TYPES
from making import make_cell, make_record

CODE = "abcdef0123456789"


def around(seconds):
    """Three repetitions whose mean is `seconds`."""
    return [0.99 * seconds, seconds, 1.01 * seconds]


def make_engine(family="mine", code_hash=None, **params):
    texts = {key: encoded(value) for key, value in sorted(params.items())}
    name = f"{family}[{spelt(texts.items())}]" if texts else family
    return Engine(name=name, device="cpu", params=texts, code_hash=code_hash)


def make_timed(seconds, engine="made-up", record=None, **cell):
    """Without seconds the record has failed. `engine` is a name or an Engine, and `record` has its fields."""
    engine = make_engine(engine) if isinstance(engine, str) else engine
    times = around(seconds) if isinstance(seconds, float) else seconds or []
    return make_record(times, cell=make_cell(**cell).changed(engine=engine), **record or {})


def of_a_file(dtype="float32", rows=250, code=CODE, name="norm", outlined=True):
    """The cell's fields for a workload file without a count of operations. It has 1,000 floats a row."""
    inputs = Tensor("x", (rows, 500), dtype), Tensor("mask", (rows,), "bool")
    outline = Outline(inputs, (Tensor("output", (rows, 500), dtype),), 0, rows * 1000 * TYPES[dtype].bytes)
    keys = (("rows", str(rows)),)
    problem = UserProblem("file", code, keys, "norm.py", name, outline=outline if outlined else None)
    return {"workload": f"{name}-rows{rows}", "problem": problem, "dtype": dtype}


def of_a_model(batch=1, sequence=None, dtype="float32", name="model"):
    """The cell's fields for a network."""
    network = Network(1, (8,), (Layer("fc", "fc", ("data",), (8,), (8,)),))
    return {"workload": name, "problem": replace(network, batch=batch, sequence=sequence), "dtype": dtype}
