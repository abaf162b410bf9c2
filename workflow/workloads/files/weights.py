"""Gives a PyTorch module weights that a check can tell apart, and hands them to an engine's module."""

import torch
from torch import Tensor, nn

_NORMS = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm),
    *(nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm),
)
_NEUTRAL = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}


def adopt_tensors(model: nn.Module) -> None:
    """Turns tensors that are plain attributes into buffers, so that they follow the type and the device."""
    for module in model.modules():
        for name, tensor in [each for each in vars(module).items() if isinstance(each[1], Tensor)]:
            delattr(module, name)
            module.register_buffer(name, tensor)


def unsettle_norms(model: nn.Module, seed: int) -> None:
    """Moves the weights and statistics of normalisations off their defaults of 0 and 1.

    With those a batch norm changes nothing, and an engine that left it out would pass.
    """
    generator = torch.Generator().manual_seed(seed)
    for module in (each for each in model.modules() if isinstance(each, _NORMS)):
        for name, neutral in _NEUTRAL.items():
            tensor = getattr(module, name, None)
            if tensor is not None and bool((tensor == neutral).all()):
                tensor.data += (torch.rand(tensor.shape, generator=generator) - 0.5) / 2


def hand_over(as_made: nn.Module, model: nn.Module, theirs: nn.Module) -> tuple[str, ...]:
    """Loads the weights of `model` into `theirs`, and names those that found no place.

    `as_made` is the model as its class made it, from the same seed as `theirs`. A tensor of the same shape
    is a weight's place if it has its name, or else its first values, or else is the next one in order.
    """
    made, final, free = as_made.state_dict(), model.state_dict(), theirs.state_dict()
    wanted = [name for name, tensor in made.items() if isinstance(tensor, Tensor)]
    loaded = {}
    for fits in (
        lambda name, place: name == place,
        lambda name, place: torch.equal(made[name], free[place].to(made[name])),
        lambda name, place: not _is_rearranged(made[name], free[place]),
    ):
        for name in list(wanted):
            shaped = (place for place in free if getattr(free[place], "shape", None) == made[name].shape)
            if place := next((each for each in shaped if fits(name, each)), None):
                loaded[place] = final[name]
                del free[place]
                wanted.remove(name)
    theirs.load_state_dict(loaded, strict=False)
    return tuple(name for name in wanted if made[name].is_floating_point())


def _is_rearranged(weight: Tensor, theirs: Tensor) -> bool:
    """Says whether a module has made its own layout of the weight, such as its transpose."""
    return torch.equal(weight.flatten().sort().values, theirs.to(weight).flatten().sort().values)
