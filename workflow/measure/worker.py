"""The fresh process that does one thing for the supervisor: `python -m ...worker REPLY_FD < requests`."""

import errno
import faulthandler
import os
import pickle
import sys
import time
import traceback
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from ...kernels.problems import UserProblem
from ..base.collector import collect_rarely
from ..base.errors import BadWorkload, ModelChanged, Unfit
from ..base.values import decoded
from ..engines.catalogue import declaration_of
from ..engines.interface import Program, Setup
from ..engines.launching import WHY_NO_GRAPH
from ..engines.snapshot import Imported, import_snapshot
from ..records.caveats import Caveat, Kind
from ..records.schema import FALLBACK, Repetition
from ..workloads.answers import Reference
from ..workloads.definitions import definition_of
from ..workloads.files.definition import UserDefinition
from ..workloads.interface import Definition
from ..workloads.limits import too_wide
from . import references, user_workloads
from .checks import FalseTime, WrongAnswer
from .messages import STAGE, WAITING, Done, Order, Reply, Request, Task
from .repetition import Measurement
from .sampling import Clock, HostClock
from .seal import Seal
from .unhashed import unhashed_code


class _Channel:
    """The worker's ends of its pipes. Each answer to a step is a line, and the reply comes last."""

    def __init__(self, reply_fd: int) -> None:
        os.set_inheritable(reply_fd, False)
        self._out, self._in = os.fdopen(reply_fd, "w"), os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # An engine that reads its input must not get an order.

    def request(self) -> Request:
        return Request.model_validate_json(self._in.readline())

    def next_order(self, done: Done) -> Order:
        print(done.model_dump_json(), file=self._out, flush=True)
        return Order.model_validate_json(self._in.readline())

    def reply(self, reply: Reply) -> None:
        with self._out:
            self._out.write(reply.model_dump_json())


def main() -> None:
    faulthandler.enable()
    channel = _Channel(int(sys.argv.pop(1)))
    reply = _serve(channel.request(), channel)
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    channel.reply(reply)
    os._exit(0)  # An engine's threads or exit handlers must not hold the process up.


def _serve(request: Request, channel: _Channel) -> Reply:
    try:
        with ExitStack() as stack:
            if request.action == "reference":
                return _reference(request)
            if request.action == "peaks":
                return _peaks(request)
            return _repetition(request, _clock(request, stack), channel)
    except ModelChanged as error:
        return Reply(status="fault", reason=str(error))
    except Unfit as error:
        return Reply(status="skipped", reason=str(error))
    except BadWorkload as error:
        return Reply(status="failed", reason=str(error))
    except SystemExit as error:
        traceback.print_exc()
        return Reply(status="failed", reason=f"the engine called exit({error.code!r})")
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Reply(status="fault", reason=f"a worker cannot write: {error}")
        traceback.print_exc()
        return Reply(status="failed", reason=_worded(error))


def _worded(error: Exception) -> str:
    message = " ".join(str(error).encode(errors="replace").decode().split())[:10_000]
    return f"{type(error).__name__}: {message}".removesuffix(": ")


def _refusal_of_type(error: Exception, dtype: str) -> str | None:
    """Outside float32, NotImplementedError means that the engine lacks the type, as it does in PyTorch."""
    if (numbas := f"Unsupported array dtype: {dtype}") in str(error):
        return f"numba: {numbas}"
    return _worded(error) if dtype != "float32" and isinstance(error, NotImplementedError) else None


def _announce(stage: str) -> None:
    os.write(2, f"\n{STAGE}{stage}\n".encode())


def _reference(request: Request) -> Reply:
    _announce("computing the reference")
    cell = request.task.cell
    assert request.answers is not None
    if isinstance(cell.problem, UserProblem):
        reference = user_workloads.reference_of(request.task, request.room_bytes)
    else:
        definition = definition_of(cell.problem, request.task.model, cell.dtype)
        reference = definition.reference(cell.passes, request.task.settings.seed)
    with request.answers.open("wb") as file:
        pickle.dump(reference, file)
    return Reply(status="ok", outline=reference.outline)


def _clock(request: Request, stack: ExitStack) -> Clock:
    if request.task.cell.engine.device == "cpu":
        return HostClock()
    from . import on_gpu

    return stack.enter_context(
        on_gpu.clock(request.action == "repetition" and request.task.settings.cold_cache)
    )


def _peaks(request: Request) -> Reply:
    if request.task.cell.engine.device == "cuda":
        from . import on_gpu

        return on_gpu.peaks()
    from . import peaks  # This loads LLVM.

    return Reply(status="ok", peaks=peaks.of_cpu(request.threads))


def _repetition(request: Request, clock: Clock, channel: _Channel) -> Reply:
    task, cell, code = request.task, request.task.cell, request.code
    assert code is not None
    if task.workdir:
        os.chdir(task.workdir)
    imported: Imported | None = None
    fallbacks: list[str] = []
    definition = definition_of(cell.problem, task.model, cell.dtype)
    if isinstance(cell.problem, UserProblem):
        definition = user_workloads.definition_for(task)
    loaded, restore_collector = set(sys.modules), collect_rarely()

    def prepare() -> Program:
        assert imported
        options = {FALLBACK: str(request.fallback)} if request.fallback in fallbacks else {}
        chosen = replace(setup, options={**setup.options, **options})
        program = _program(imported, definition, chosen, task)
        restore_collector()
        return program

    try:
        _announce("setting up")
        start = time.perf_counter()
        imported = import_snapshot(code)
        folders = {"snapshot": str(code), "folder": str(task.user_folder or code / "user")}
        options = imported.manifest["options"] | folders
        setup = Setup(
            request.threads,
            cell.passes,
            cell.engine.device,
            options,
            request.scratch,
            task.model,
            calls={name: definition.calls(name) for name in cell.passes},
            dtype=cell.dtype,
            params=decoded(cell.engine.params.items()),
        )
        fallbacks = imported.fallbacks(cell.problem, setup)
        if isinstance(definition, UserDefinition):
            setup = user_workloads.with_workload(setup, definition)
        elif request.cores > 1:
            imported.compile_ahead(cell.problem, setup, request.cores)
        check_seal, ahead_s = Seal().check, time.perf_counter() - start
        _announce(WAITING)
        request = channel.request()
        if request.answers is None:
            _announce("setting up")
            prepare()
            return Reply(status="ok")
        reference = pickle.loads(request.answers.read_bytes())
        if isinstance(definition, UserDefinition):
            definition.typical = {name: each.typical for name, each in reference.draws[0].items()}
        if imported.manifest["interface"] < 5 and cell.problem.op == "network" and not cell.problem.layers:
            reference = Reference([{}, {}], unchecked="this recorded code gives no outputs for such a model")
        measurement = Measurement(cell, task.settings, definition, reference, clock, _announce)
        measurement.begin(prepare, request.heap_offset)
        check_seal()
        done = Done(cpu_s=time.process_time())
        while (order := channel.next_order(done)).step != "finish":
            done = measurement.obey(order)
        check_seal()
        repetition = measurement.finish()
        repetition = repetition.changed(setup_s=repetition.setup_s + ahead_s)
    except FalseTime as error:
        return Reply(status="failed", reason=f"false time: {error}")
    except WrongAnswer as error:
        if not declaration_of(cell.engine).runs_model_files:
            definition.require_faithful_layers(reference, task.settings.seed)
        later = fallbacks[fallbacks.index(request.fallback) + 1 if request.fallback in fallbacks else 0 :]
        reason = f"wrong answer: {error}{user_workloads.remark_on(definition)}"
        return Reply(status="failed", reason=reason, fallback=next(iter(later), None))
    except Exception as error:
        if imported and isinstance(error, imported.unsupported):
            return Reply(status="skipped", reason=str(error))
        if refusal := _refusal_of_type(error, cell.dtype):
            return Reply(status="skipped", reason=f"this engine has no {cell.dtype} ({refusal:.200})")
        raise
    repetition, launching = _launch_warning(repetition)
    doubts = (Caveat(Kind.WEAK_CHECK, each) for each in reference.doubts or too_wide(reference.draws[0]))
    warnings = (*launching, *unhashed_code(task, code, loaded), *doubts)
    return Reply(status="ok", repetition=repetition, warnings=warnings)


def _program(imported: Imported, definition: Definition[Any], setup: Setup, task: Task) -> Program:
    declared = declaration_of(task.cell.engine)
    if definition.problem.op != "module" or declared.takes_modules_as == "module":
        return imported.prepare(definition.problem, setup, declared.runs_model_files)
    from ..engines import exports  # This imports PyTorch and onnx.

    assert isinstance(definition, UserDefinition) and setup.scratch
    path = exports.export(definition, setup.scratch.parent / f"export-{references.name_of(task)}")
    if declared.takes_modules_as == "export":
        return imported.prepare(definition.problem, replace(setup, model=path))
    return exports.on_our_kernels(definition.outline, path, imported.prepare, setup)


def _launch_warning(repetition: Repetition) -> tuple[Repetition, tuple[Caveat, ...]]:
    """Moves an engine's reason for having no graph from its algorithms into a warning."""
    algorithms = dict(repetition.algorithms)
    if not (why := algorithms.pop(WHY_NO_GRAPH, None)):
        return repetition, ()
    detail = f"the time has Python's cost of launching, since no graph holds the call: {why}"
    return repetition.changed(algorithms=algorithms), (Caveat(Kind.LAUNCH_INCLUDED, detail),)


if __name__ == "__main__":
    main()
