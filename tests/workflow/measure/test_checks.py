"""The checks pass what is right and catch what is wrong, folded or not."""

from dataclasses import replace

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.kernels.problems import Conv, Gemm, GemmBin, Reduce, Window
from benchbook.workflow.measure.checks import WrongAnswer, compare
from benchbook.workflow.measure.sampling import HostClock
from benchbook.workflow.workloads import interface
from making import make_answers, make_cell, make_inputs
from networks import every_layer
from running import repeat_here

CONV = Conv(35, 34, 6, 5, 4, Window((3, 2), (2, 1), (1, 1)), bias=True)
PROBLEMS = [
    Gemm(70, 30, 20, True),
    GemmBin(33, 7, 50),
    Reduce((9, 40, 5), 1, "max"),
    CONV,
    replace(CONV, groups=2),
]


def right_outputs(problem):
    inputs = make_inputs(problem, 0)
    if problem.op == "conv":
        x, w, window, groups = inputs["x"], inputs["w"], problem.window, problem.groups
        gradients = reference.conv2d_backward(x, w, inputs["dy"], window, groups)
        y = reference.conv2d(x, w, inputs["bias"], window, groups)
        return dict(zip(("y", "dx", "dw", "dbias"), (y, *gradients), strict=True))
    if problem.op == "reduce":
        return {"out": reference.reduce(inputs["a"], problem.axis, problem.fn)}
    return {"c": getattr(reference, problem.op)(*inputs.values())}


def spoil(array, index, change):
    array = array.copy()
    array[index] += change
    return array


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.op)
def test_one_wrong_element_shows_anywhere(monkeypatch, problem, folded):
    if folded:
        monkeypatch.setattr(interface, "_FULL_FLOPS", 0)
    answers = make_answers(problem, ("fwbw",) if problem.op == "conv" else ("fw",), 0)[0]
    outputs, rng = right_outputs(problem), np.random.default_rng(0)
    assert answers.keys() == outputs.keys()
    for name, exact in outputs.items():
        right = exact.astype(np.float32)
        assert compare(answers[name], right)[0].rel_error < 1e-7
        error = 0.005 * max(np.sqrt(np.mean(exact**2)), answers[name].typical)
        places = [0, right.size - 1, *rng.integers(right.size, size=20)]
        wrongs = [spoil(right, np.unravel_index(place, right.shape), error) for place in places]
        wrongs += [spoil(right, -1, np.nan), spoil(right, 0, np.inf), spoil(right, slice(0, 2), 10 * error)]
        for wrong in [*wrongs, right * 0, right * np.float32(1.002), right[:-1], right[None], exact]:
            with pytest.raises(WrongAnswer, match=name):
                compare(answers[name], wrong)


def test_a_lone_sum_near_zero_is_judged_by_its_terms():
    problem = Reduce((10_000,), 0)
    expected = replace(make_answers(problem, ("fw",), 0)[0]["out"], values=np.array(1e-4))
    assert compare(expected, np.array(2e-4, np.float32))[0].rel_error < 1e-5
    with pytest.raises(WrongAnswer):
        compare(expected, np.array(0.5, np.float32))


@pytest.mark.parametrize("fn", ["max", "min"])
@pytest.mark.parametrize("slip", ["first", "last", "zero"])
def test_the_inputs_of_an_extreme_show_the_usual_slips(fn, slip):
    problem, function = Reduce((100_000,), 0, fn), getattr(np, fn)
    slips = {
        "first": lambda a: function(a[1:]),
        "last": lambda a: function(a[:-1]),
        "zero": lambda a: function(a, initial=0),
    }
    with pytest.raises(WrongAnswer):
        for draw, answers in enumerate(make_answers(problem, ("fw",), 0)):
            compare(answers["out"], np.asarray(slips[slip](make_inputs(problem, 0, draw)["a"])))


class Trainer:
    """A network engine made of the reference, into which a fault can be planted."""

    def __init__(self, network, fault):
        self.network, self.fault, self.arrays = network, fault, {}

    def load(self, inputs):
        self.arrays |= inputs
        self.first = getattr(self, "first", inputs.get("data"))

    def scale(self, key):
        """Of the step for this parameter."""
        if key == "stem.weight" and self.arrays["step_size"] > 1:
            self.checks = getattr(self, "checks", 0) + 1
            on_first_draw = np.array_equal(self.arrays["data"], self.first)
            if {"flip": on_first_draw, "race": self.checks == 1, "3% off": True}.get(self.fault):
                return 1.03
        return {key: 0.0, "half a step": 0.5}.get(self.fault, 1.0)

    def runner(self, name, calls):
        return lambda: self.step(name)

    def step(self, name):
        evaluation = reference.Evaluation(self.network, self.arrays)
        self.arrays |= {"logits": evaluation.logits, "loss": evaluation.loss}
        for key, gradient in dict(evaluation.gradients() if name == "fwbw" else ()).items():
            if key == "data":
                self.arrays["ddata"] = gradient[::-1] if self.fault == "ddata" else gradient
            else:
                step = self.arrays["step_size"] * self.scale(key)
                self.arrays[key] = self.arrays[key] * (self.fault != "weights lost") - step * gradient

    def poison(self):
        self.arrays |= dict.fromkeys(["logits", "loss", "ddata"], np.nan)

    def read(self, name):
        return np.asarray(self.arrays[name], np.float32)

    def algorithms(self):
        return {}

    def layer_times(self, name):
        return {}


def train(fault):
    cell = make_cell(problem=every_layer(11), passes=("fw", "fwbw"), threads=None)
    clock = HostClock()
    clock.least_sample_s = 0
    return repeat_here(cell, lambda: Trainer(cell.problem, fault), clock)


def test_a_batch_of_repeated_images_is_checked_in_full():
    assert {check.kind: check.rel_error < 1e-6 for check in train(None).checks} == {
        "output": True,
        "gradient": True,
    }


@pytest.mark.parametrize(
    "fault", ["ddata", "stem.weight", "right.bias", "half a step", "weights lost", "race", "3% off"]
)
def test_a_wrong_training_step_fails(fault):
    with pytest.raises(WrongAnswer):
        train(fault)


def test_a_flip_on_one_draw_of_the_inputs_is_no_fault(capsys):
    assert all(check.rel_error < 1e-6 for check in train("flip").checks)
    assert capsys.readouterr().out.count("on other inputs") == 1
