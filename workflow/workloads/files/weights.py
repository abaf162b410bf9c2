"""Gives a PyTorch module weights that a check can tell apart, and hands them to an engine's module."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn


def adopt_tensors(model: nn.Module) -> list[str]:
    """Turns tensors that are plain attributes into buffers, which follow the device. Returns their names."""
    adopted = []
    for prefix, module in model.named_modules():
        for name, tensor in [each for each in vars(module).items() if isinstance(each[1], Tensor)]:
            delattr(module, name)
            module.register_buffer(name, tensor)
            adopted.append(f"{prefix}.{name}".removeprefix("."))
    return adopted


def unsettle(model: nn.Module, seed: int) -> None:
    """Moves the parameters and running statistics that are all 0 or all 1, as those of a new norm are.

    With those values they change nothing, and an engine that left them out would pass.
    """
    generator = torch.Generator().manual_seed(seed)
    statistics = (
        each for name, each in model.named_buffers() if name.endswith(("running_mean", "running_var"))
    )
    for tensor in (*model.parameters(), *statistics):
        if tensor.is_floating_point() and any(bool((tensor == neutral).all()) for neutral in (0, 1)):
            tensor.data += (torch.rand(tensor.shape, generator=generator).to(tensor.device) - 0.5) / 2


def hand_over(as_made: nn.Module, model: nn.Module, theirs: nn.Module, dtype: torch.dtype) -> str:
    """Converts `theirs` to `dtype`, and loads the weights of `model` into it.

    `as_made` is the model as its class made it, from the same seed as `theirs`. The result says what was
    guessed or found no place, for the reason of a wrong answer.
    """
    own = adopt_tensors(theirs)
    sure, guessed, unplaced = _places(as_made, theirs, own)
    places, final = sure | guessed, model.state_dict()
    kept = {name: theirs.get_buffer(name) for name in own if name not in places.values()}
    theirs.to(dtype)
    for (
        name,
        tensor,
    ) in kept.items():  # As in plain PyTorch, an attribute such as a scratch space keeps its type.
        owner, _, attribute = name.rpartition(".")
        setattr(theirs.get_submodule(owner), attribute, tensor)
    theirs.load_state_dict({place: final[name] for name, place in places.items()}, strict=False)
    adopt_tensors(theirs)  # A hook may have made more.
    remarks = [f"{name} was loaded into ModelNew's {place}" for name, place in guessed.items()]
    return ", and ".join([*remarks, *(f"ModelNew has no place for {name}" for name in unplaced)][:3])


def _places(
    as_made: nn.Module, theirs: nn.Module, attributes: Collection[str]
) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """A tensor of a weight's shape is its place if it has its name or its values, or else is next in order.

    One that has the same values in another order, such as a transpose, is the module's own layout of it.
    """
    made, free = as_made.state_dict(), theirs.state_dict()
    wanted = [name for name, tensor in made.items() if isinstance(tensor, Tensor)]

    def is_equal(name: str, place: str) -> bool:
        return torch.equal(made[name], free[place].to(made[name]))

    def is_rearranged(name: str, place: str) -> bool:
        return not is_equal(name, place) and torch.equal(
            _sorted(made[name]), _sorted(free[place].to(made[name]))
        )

    by_name, by_value, _, by_order = found = [dict[str, str]() for _ in range(4)]
    tests: tuple[Callable[[str, str], bool], ...] = (
        lambda name, place: name == place and not is_rearranged(name, place),
        is_equal,
        is_rearranged,
        lambda name, place: place not in attributes,
    )
    for fits, places in zip(tests, found, strict=True):
        for name in list(wanted):
            shaped = (place for place in free if getattr(free[place], "shape", None) == made[name].shape)
            if place := next((each for each in shaped if fits(name, each)), None):
                places[name] = place
                del free[place]
                wanted.remove(name)
    return by_name | by_value, by_order, [name for name in wanted if made[name].is_floating_point()]


def _sorted(tensor: Tensor) -> Tensor:
    return tensor.flatten().sort().values
