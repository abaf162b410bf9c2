"""Finds the records that a user means by a tag's name."""

from collections.abc import Iterable

from ..base.errors import InputError, counted, notify, unknown
from .annotations import Tag, labelled
from .provenance import origin
from .schema import Record
from .store import Store


def tags_called(name: str, tags: Iterable[Tag]) -> list[Tag]:
    """Takes NAME or NAME@ORIGIN. The user's own tag wins over any colleague's."""
    found = [each for each in tags if name.strip() in (each.name, each.full_name)]
    return [each for each in found if len(found) > 1 and each.origin == origin()] or found


def find_tag(store: Store, name: str) -> Tag:
    tags = store.tags(notify)
    if not (found := tags_called(name, tags)):
        hint = "; `benchbook run --tag NAME` makes one" * (not tags)
        raise InputError(unknown("tag", name, labelled(tags)) + hint)
    if len(found) > 1:
        choices = ", ".join(
            each.full_name + f" (by {each.user})" * (each.user not in (None, each.origin)) for each in found
        )
        raise InputError(f"several colleagues have a tag {name!r}; name one of {choices}")
    return found[0]


def tagged_ids(store: Store, names: Iterable[str]) -> dict[str, None]:
    """Returns the IDs of the records in any of these tags, in order and each once."""
    return dict.fromkeys(each for name in names for each in _present(store, find_tag(store, name)))


def records_of(store: Store, tag: Tag) -> list[Record]:
    """Returns the tag's records in the grid's order, and says which are retracted or lost."""
    retractions = store.retractions(notify)
    for each in filter(retractions.__contains__, tag.records):
        notify(f"passing over part of the tag {tag.name}: {retractions[each]}")
    return list(store.scan(notify, (each for each in _present(store, tag) if each not in retractions)))


def _present(store: Store, tag: Tag) -> list[str]:
    names = set(store.names())
    if lost := [each for each in tag.records if each not in names]:
        notify(f"the tag {tag.name} has {counted(len(lost), 'record')} not in this store, such as {lost[0]}")
    return [each for each in tag.records if each in names]
