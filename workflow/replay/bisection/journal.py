"""The steps of a bisection that is under way, kept on disk so that the same command resumes it."""

from contextlib import suppress
from typing import Literal

from pydantic import ValidationError

from ....kernels.problems import Pass
from ...analysis.verdict import Judgement
from ...base.files import write_whole
from ...records.identity import content_id
from ...records.schema import Model
from ...records.store import Store


class Step(Model):
    """One commit, measured in turns with the commit `against`."""

    commit: str
    subject: str
    against: str
    judgements: dict[Pass, Judgement] = {}  # noqa: RUF012 (It is empty if the commit does not run.)
    reason: str | None = None  # why it does not run
    failing: Literal["commit", "against"] = "commit"  # the side that `reason` is about
    ids: tuple[str, ...] = ()  # the records of the two sides


class _Steps(Model):
    steps: list[Step]


class Journal:
    """`question` is all that decides the bisection's steps. Another question starts afresh."""

    def __init__(self, store: Store, question: object) -> None:
        self._path = store.results / ".bisections" / f"{content_id(question)}.json"
        self._steps: list[Step] = []
        with suppress(OSError, ValidationError):
            self._steps = _Steps.model_validate_json(self._path.read_bytes()).steps
        retracted = store.retractions(lambda _: None).keys()
        self._steps = [each for each in self._steps if retracted.isdisjoint(each.ids)]

    def find(self, against: str, commit: str) -> Step | None:
        return next((each for each in self._steps if (each.against, each.commit) == (against, commit)), None)

    def add(self, step: Step) -> Step:
        self._steps.append(step)
        write_whole(self._path, _Steps(steps=self._steps).model_dump_json().encode())
        return step

    def close(self) -> None:
        """Forgets the steps, so that asking again measures again. Their records stay in the store."""
        self._path.unlink(missing_ok=True)
