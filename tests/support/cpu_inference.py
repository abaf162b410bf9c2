"""Checks a network's forward pass on the CPU kernels against the reference."""

from benchbook.kernels import reference
from benchbook.kernels.cpu.network.executor import Executor
from cpu_checks import assert_close
from making import make_inputs


def check(network, threads=2, seed=0, draws=(0, 1)):
    executor = Executor(network, threads, ("fw",))
    for draw in draws:  # The second draw has other weights.
        inputs = make_inputs(network, seed, draw)
        for name, array in inputs.items():
            executor.arrays[name][...] = array
        executor.weights_changed()
        executor.poison()
        executor.run("fw")
        assert_close(executor.logits, reference.logits(network, inputs), scale=0.1)
    return executor
