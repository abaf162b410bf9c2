"""Notes where this user keeps each model file. The notes hold full paths, so they stay out of records."""

from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from ....kernels.problems import ModelFile
from ...base.errors import BenchbookError
from ...base.files import write_whole


def remember(model: ModelFile, path: Path) -> None:
    with suppress(BenchbookError):  # Without the note, a replay only looks for the file in fewer places.
        write_whole(note_path(model), bytes(path.absolute()), durable=False)


def note_path(model: ModelFile) -> Path:
    return user_config_path("benchbook") / "models" / model.sha256
