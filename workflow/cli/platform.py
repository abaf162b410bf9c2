"""benchbook platform"""

import time
from dataclasses import asdict

from ...platforms.noise import noise_sources
from ...platforms.probe import probe
from .options import AsJson, print_json


def platform(as_json: AsJson = False) -> None:
    """Say what this machine is, and what would make its timings noisy."""
    from ...platforms.load import Load
    from ..engines.cuda_support import resolve_automatic
    from ..report.details import print_machine
    from ..report.terminal import print_lines

    machine, load = probe(), Load()
    time.sleep(0.5)
    noise = noise_sources(machine, load.cpus()[1] or 0.0)
    notices: list[str] = []
    engine = resolve_automatic(notices.append)
    if as_json:
        print_json(asdict(machine) | {"fingerprint": machine.fingerprint, "numba": engine, "noise": noise})
    else:
        print_machine(machine)
        print_lines(["", *notices, "", *(noise or ["Nothing was found that would make timings noisy."])])
