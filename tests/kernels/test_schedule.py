import pytest
from benchbook.kernels.schedule import residuals, schedule
from benchbook.kernels.steps import Backward, Copy, Forward
from networks import builtin, every_inference_layer, every_layer


def test_inception_concats_copy_nothing():
    plan = schedule(builtin("inception", 2))
    assert not [step for step in plan.forward + plan.backward if isinstance(step, Copy)]


def test_a_gradient_is_stored_once_and_then_added_to():
    written = set()
    for step in schedule(every_layer(2)).backward:
        target = step.dx if isinstance(step, Backward) else step.target
        assert target.accumulate == (target.tensor in written)
        written.add(target.tensor)


@pytest.mark.parametrize(("name", "sums"), [("resnet18", 8), ("resnet50", 16), ("mobilenet-v2", 10)])
def test_every_residual_of_a_built_in_network_is_added_by_its_convolution(name, sums):
    steps = schedule(builtin(name, 2)).forward
    assert all(isinstance(step, Forward) and step.x.buffer != step.y.buffer for step in steps)
    assert sum(step.accumulate for step in steps) == sums


def test_a_residual_is_not_overwritten_while_something_still_reads_it():
    assert residuals(every_inference_layer(1)).keys() == {"project"}
    assert residuals(every_layer(1)).keys() == {"right"}  # `branch` reads its own residual
