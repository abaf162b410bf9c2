"""What a record shares has no paths or names of this machine, and keeps its words."""

import getpass
import socket
import tempfile
from pathlib import Path

import pytest
from benchbook.workflow.grid.cells import recorded_environment
from benchbook.workflow.records.scrubbing import scrub


@pytest.fixture
def called(monkeypatch):
    def name(login, host):
        monkeypatch.setattr(getpass, "getuser", lambda: login)
        monkeypatch.setattr(socket, "gethostname", lambda: host)

    return name


@pytest.mark.parametrize(
    ("login", "host", "text"),
    [
        ("root", "box", "ValueError: the square root of a negative number"),
        ("root", "box", "root cause: the box is empty\n    root = scipy.optimize.root(f)"),
        ("root", "box", "KeyError: 'root'"),
        ("max", "gpu", "max error 0.5 on the gpu, in np.max(x)"),
        ("worker", "kernel", "the worker died in its kernel"),
        ("user", "cuda", "the user has no driver, so cuda fails in torch/cuda/graphs.py"),
        ("runtime", "ampere", "ampere_sgemm_128x64_nn needs cuda_runtime.h"),
        ("ann", "node7", "cannot reach node71"),
    ],
)
def test_words_stay(called, login, host, text):
    called(login, host)
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("login", "host", "text", "shared"),
    [
        ("root", "box", "root@box: no square root", "<login>@<host>: no square root"),
        ("max", "box", "no /scratch/max/box.bin, max 3", "no /scratch/<login>/<host>.bin, max 3"),
        ("max", "box", "denied for user 'max' on host box", "denied for user '<login>' on host <host>"),
        ("max", "box", "{'USER': 'max'} HOSTNAME=box", "{'USER': '<login>'} HOSTNAME=<host>"),
        ("max", "box", "ls ~max\nmax\nbox max /srv", "ls ~<login>\n<login>\n<host> <login> /srv"),
        ("max", "box", f"{tempfile.gettempdir()}/torchinductor_max/a", "<tmp>/torchinductor_<login>/a"),
        ("qwerty", "node7.lab.example", "qwerty ran on node7", "<login> ran on <host>"),
        ("qwerty", "node7.lab.example", "node7.lab.example: /srv/job_qwerty", "<host>: /srv/job_<login>"),
        ("jdoe", "zeus", "[zeus:0123] /data/my runs/jdoe/x", "[<host>:0123] /data/my runs/<login>/x"),
        (
            "max",
            "box",
            "cc -I/home/max/h ../max/a ./runs/max/b",
            "cc -I/home/<login>/h ../<login>/a ./runs/<login>/b",
        ),
        ("max", "box", "uid=1000(max) has /dev/shm/max/x", "uid=1000(<login>) has /dev/shm/<login>/x"),
        ("max", "box", f"cc -I{Path.home()}/include", "cc -I~/include"),
    ],
)
def test_names_go(called, login, host, text, shared):
    called(login, host)
    assert scrub(text) == shared


def test_a_variable_keeps_its_value_but_not_its_paths(called, monkeypatch):
    called("cores", "znver3")
    monkeypatch.setenv("NUMBA_CPU_NAME", "znver3")
    monkeypatch.setenv("LD_PRELOAD", f"{Path.cwd()}/a.so:/scratch/cores/b.so")
    recorded = recorded_environment(
        {"OMP_PLACES": "cores", "MASTER_ADDR": "znver3", "CFLAGS": "-I/home/cores/h"}
    )
    assert recorded["CFLAGS"] == "-I/home/<login>/h"
    assert (recorded["NUMBA_CPU_NAME"], recorded["OMP_PLACES"]) == ("znver3", "cores")
    assert (recorded["LD_PRELOAD"], recorded["MASTER_ADDR"]) == ("./a.so:/scratch/<login>/b.so", "<host>")
