"""Chooses the algorithm for each pass of one convolution."""

from ..problems import Conv, Shape
from . import depthwise, direct, winograd
from .memory import Array, Workspace, empty, steps
from .plan import Stage
from .product import column_sums, offsets, side_by_side
from .sink import Sink
from .tile import Operand

LAYOUT = "NHWC maps, RSCK filters"


class Convolution:
    """Plans the passes over maps (n, h, w, channels) and weights (r, s, c / groups, k).

    The faster algorithms mix neighbouring pixels in ways that cancel only for finite values. `plain` rules
    them out, so that a NaN or an infinity reaches just the results whose windows hold it.
    """

    def __init__(self, space: Workspace, conv: Conv, *, plain: bool = False) -> None:
        self._space, self._conv, self._plain = space, conv, plain
        self._chosen: dict[str, str] = {}

    @property
    def algorithm(self) -> str:
        """What the passes planned so far use."""
        names = set(self._chosen.values())
        return names.pop() if len(names) == 1 else "; ".join(map(": ".join, self._chosen.items()))

    def forward(self, x: Array, w: Array, y: Sink) -> list[Stage]:
        if depthwise.applies(self._conv):
            self._chosen["y"] = "depthwise"
            return [[depthwise.forward(self._space, self._conv, x, w, y)]]
        if fast := self._winograd(backward=False):
            self._chosen["y"] = fast.name
            return fast.forward(x, w, y)
        return self._note("y", direct.forward(self._space, self._conv, x, w, y, bands=not self._plain))

    def backward(self, x: Array, w: Array, dy: Array, dx: Sink, dw: Sink, dbias: Sink) -> list[Stage]:
        """dx comes first, so `dw` may be an update of w itself."""
        space, conv = self._space, self._conv
        if depthwise.applies(conv):
            self._chosen["dx"] = self._chosen["dw"] = "depthwise"
            stages = [[depthwise.data_gradient(space, conv, dy, w, dx)]]
            stages.append([depthwise.weight_gradient(space, conv, x, dy, dw)])
        elif fast := self._winograd(backward=True):
            self._chosen["dx"] = self._chosen["dw"] = fast.name
            stages = fast.backward(x, w, dy, dx, dw)
        else:
            stages = self._note("dx", direct.data_gradient(space, conv, dy, w, dx, bands=not self._plain))
            stages += self._note("dw", direct.weight_gradient(space, conv, x, dy, dw))
        *pixels, channels = zip(dy.shape, steps(dy), strict=True)
        bias = column_sums(space, Operand(dy, offsets(*pixels), offsets(channels)), dbias)
        return side_by_side([stages, bias])

    def _winograd(self, *, backward: bool) -> winograd.Winograd | None:
        """The cheapest variant, if any should beat direct convolution."""
        costs = {each: each.cost(backward=backward) for each in winograd.variants(self._space, self._conv)}
        if self._plain or not costs or min(costs.values()) > direct.rough_cost(self._conv, backward=backward):
            return None
        return min(costs, key=costs.__getitem__)

    def _note(self, result: str, planned: direct.Planned) -> list[Stage]:
        self._chosen[result] = planned.algorithm
        return planned.stages


def empty_maps(nchw: Shape) -> Array:
    n, c, h, w = nchw
    return empty((n, h, w, c))


def as_nchw(maps: Array) -> Array:
    return maps.transpose(0, 3, 1, 2)


def empty_filters(kcrs: Shape) -> Array:
    k, c, r, s = kcrs
    return empty((r, s, c, k))


def as_kcrs(filters: Array) -> Array:
    return filters.transpose(3, 2, 0, 1)
