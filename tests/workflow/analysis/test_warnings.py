import json

import pytest
from benchbook.platforms.nvml import GpuState
from benchbook.workflow.analysis.warnings import warnings_for
from benchbook.workflow.records.caveats import Caveat, Kind
from benchbook.workflow.records.schema import Peaks
from benchbook.workflow.records.store import encode_record, parse_record
from making import make_record, make_repetition
from running import measure, write_engine


@pytest.mark.parametrize(
    ("record", "start"),
    [
        (make_record([0.8, 1.0, 1.2]), "high spread: the std of fw is 20% of its mean; raise repetitions"),
        (make_record([[1.3, 1.3, 1.1, 1.0, 1.0]]), "drift: the later samples of fw take 23% less"),
        (make_record([make_repetition(1, other_cpus=0.9)]), "busy machine: other processes used 0.9 CPUs"),
        (
            make_record([1, make_repetition(1.3, canary_s=1.3e-4)]),
            "changing pace: a fixed kernel's time varied by 30%",
        ),
        (make_record([make_repetition(1, own_cpus=3.9)]), "extra threads: it kept 3.9 CPUs busy, not 2"),
        (
            make_record([make_repetition(1, gpu=GpuState(900, 1, 1, ("power cap",)))]),
            "throttled GPU: power cap",
        ),
        (make_record([1e-6], peaks=Peaks(gflops=100, gbytes_per_s=10)), "implausible: 20 times"),
    ],
)
def test_a_warning_gives_its_figure(record, start):
    (warning,) = map(str, warnings_for(record))
    assert warning.startswith(start)


def test_a_steady_record_has_none():
    assert not warnings_for(
        make_record([[1.0, 1.02, 5.0, 0.99, 1.01], 1.03, make_repetition(0.98, other_cpus=0.1)])
    )


@pytest.mark.parametrize(
    "repetitions",
    [
        [1, make_repetition(1, canary_s=1.5e-4), 1],
        [1, make_repetition(1, other_cpus=0.9), 1],
        [[1.3, 1.3, 1.1, 1.0, 1.0], [1.3, 1.3, 1.1, 1.0, 1.0], [1.0, 1.0, 1.1, 1.2, 1.2]],
        [0.8, 1.0, 1.2] * 2,
    ],
    ids=["the pace moved and the times did not", "one busy moment", "trends both ways", "enough repetitions"],
)
def test_noise_that_leaves_the_mean_sound_is_no_warning(repetitions):
    assert not warnings_for(make_record(repetitions))


def test_warnings_are_stored_as_text_and_read_as_values_whatever_their_kind():
    texts = ["drift: it rose: twice", "a later kind: a detail", "no detail"]
    record = make_record(warnings=[Caveat(Kind.DRIFT, "it rose: twice"), *texts[1:]])
    _, content = encode_record(record)
    assert json.loads(content)["warnings"] == texts
    assert [each.kind for each in parse_record(content).warnings] == [Kind.DRIFT, "a later kind", "no detail"]


def test_a_variable_that_picks_numpys_kernels_warns_only_its_rows(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    theirs, mine = measure(engines=["numpy", write_engine("mine", "def gemm(a, b): return a @ b")])
    forced = Caveat(Kind.FORCED_KERNELS, "OPENBLAS_CORETYPE=Nehalem may hold NumPy back; unset it")
    assert forced in theirs.warnings and mine.checked and forced not in mine.warnings
