"""Tags and retractions: what people say about records, kept apart so that no record changes.

Like a record, an annotation is a file that is named by its content and never changed. A later one about the
same subject replaces it. So two stores merge by copying files, in any order.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, AwareDatetime, Field, ValidationError

from ..base.errors import counted
from .identity import content_id
from .schema import Id, Model

_LONGEST_NAME, LONGEST_TEXT = 200, 10_000
_LAST_DATE = datetime(9000, 1, 1, tzinfo=UTC)  # There must always be a later date, to replace it.


def _name(text: str) -> str:
    if not (text := text.strip()):
        raise ValueError("a tag needs a name")
    if len(text) > _LONGEST_NAME or not text.isprintable() or text.startswith("-"):
        raise ValueError(f"a tag's name is one line of up to {_LONGEST_NAME} characters, not starting with -")
    return text


TagName = Annotated[str, AfterValidator(_name)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]


class Annotation(Model):
    folder: ClassVar[str]  # where files of this kind lie, in a store and in a bundle

    format: Literal[1] = 1
    date: Annotated[AwareDatetime, Field(lt=_LAST_DATE)] = Field(default_factory=lambda: datetime.now(UTC))
    origin: str
    user: str | None = None

    @property
    def subject(self) -> object:
        """Of the annotations that share this, only the newest holds."""
        raise NotImplementedError

    @property
    def path(self) -> str:
        return f"{self.folder}/{content_id(self.model_dump(mode='json'))}.json"

    @property
    def content(self) -> bytes:
        return f"{self.model_dump_json(indent=1)}\n".encode()


class Tag(Annotation):
    """A name for a set of records. A tag without records removes the name."""

    folder = "tags"

    name: TagName
    note: Text | None = None
    records: tuple[Id, ...]

    @property
    def subject(self) -> object:
        return self.origin, self.name

    @property
    def full_name(self) -> str:
        return f"{self.name}@{self.origin}"

    def __str__(self) -> str:
        what = f"names {counted(len(self.records), 'record')}" if self.records else "was removed"
        return f"the tag {self.name}, by {self.user or self.origin}, {what}" + f": {self.note}" * bool(
            self.note
        )


class Retraction(Annotation):
    """Says that a record is bad, or with `undone` that it counts again."""

    folder = "retractions"

    record: Id
    why: Text | None = None
    undone: bool = False

    @property
    def subject(self) -> object:
        return self.record

    def __str__(self) -> str:
        done = "restored" if self.undone else "retracted"
        return (
            f"record {self.record} was {done} by {self.user or self.origin} on {self.date:%Y-%m-%d}"
            + f": {self.why}" * bool(self.why)
        )


KINDS: tuple[type[Annotation], ...] = (Tag, Retraction)
A = TypeVar("A", bound=Annotation)


def parse_annotation(kind: type[A], content: bytes) -> A:
    """Raises ValueError for a file that is not a whole annotation of this kind."""
    try:
        annotation = kind.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format",):
            raise ValueError(
                f"its format is {first['input']!r}, and this benchbook reads 1: upgrade it"
            ) from None
        raise ValueError(": ".join(["it is damaged", *map(str, first["loc"]), first["msg"]])) from None
    if "date" not in annotation.model_fields_set:
        raise ValueError("it is damaged: it has no date")
    return annotation


def newest(annotations: Iterable[A]) -> list[A]:
    """Keeps the one that holds for each subject, oldest first."""
    in_order = sorted(annotations, key=lambda each: (each.date, each.content))
    holding = {each.subject: each for each in in_order}
    return [each for each in in_order if holding[each.subject] is each]


def labelled(tags: Iterable[Tag]) -> dict[str, Tag]:
    """Gives each tag a name that commands accept. It has the origin if another tag is called the same."""
    tags = list(tags)
    counts = Counter(each.name for each in tags)
    return {each.name if counts[each.name] == 1 else each.full_name: each for each in tags}
