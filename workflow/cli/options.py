"""What several commands share."""

import json
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]
Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="NAME", help="The records of this tag. It may be repeated."),
]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
