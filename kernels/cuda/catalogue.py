"""Every kernel variant. Sizes are run-time arguments, so this list is all that is ever compiled.

A width of 4 means 128-bit accesses, which need aligned operands; width 1 takes anything.
"""

from typing import get_args

from .launch import Kernel
from .operands import VECTOR
from .tiles import LARGE, SMALL, SQUARE, TALL, Form, Tile

WIDTHS = (VECTOR, 1)


def tiles(form: Form, width: int) -> tuple[Tile, ...]:
    return (LARGE, TALL, SQUARE, SMALL) if width == VECTOR else (SQUARE,)


def product(form: Form, tile: Tile, width: int) -> Kernel:
    return Kernel("product", "product", (form, tile, width), tile.threads, tile.resident)


def catalogue() -> list[Kernel]:
    return [product(form, tile, w) for form in get_args(Form) for w in WIDTHS for tile in tiles(form, w)]
