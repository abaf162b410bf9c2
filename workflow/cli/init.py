"""benchbook init"""

from pathlib import Path

from ..base.files import PACKAGE, write_whole

_FILES = ("config/config.yaml", "platforms/local.yaml")


def init() -> None:
    """Write a commented grid and a platform file into this folder."""
    for name in _FILES:
        if Path(name).exists():
            print(f"kept {name}, which is already there")
        else:
            write_whole(Path(name), (PACKAGE / name).read_bytes())
            print(f"wrote {name}")
    print(f"Edit {_FILES[0]}, then measure it with `benchbook run`.")
