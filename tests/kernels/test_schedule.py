from benchbook.kernels.schedule import Backward, Copy, schedule
from networks import builtin, every_layer


def test_inception_concats_copy_nothing():
    plan = schedule(builtin("inception", 2))
    assert not [step for step in plan.forward + plan.backward if isinstance(step, Copy)]


def test_a_gradient_is_stored_once_and_then_added_to():
    written = set()
    for step in schedule(every_layer(2)).backward:
        target = step.dx if isinstance(step, Backward) else step.target
        assert target.accumulate == (target.tensor in written)
        written.add(target.tensor)
