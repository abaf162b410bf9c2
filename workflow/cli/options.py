"""What several commands share."""

import json
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
