"""Dataclasses as stored JSON objects, in a way that lets them gain fields.

A field at its default is not written. So a release that adds one changes nothing for an older
replica on the same store, until somebody sets it.
"""

import dataclasses
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


class WrittenByNewer(Exception):
    """A record holds a key or a name that this release does not know, which is its text."""


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(kind)
    }


def to_record(value: Any) -> dict[str, Any]:
    record = {}
    for name, default in _defaults(value.__class__).items():
        if (member := getattr(value, name)) != default:
            record[name] = _stored(member)
    return record


def _stored(member: Any) -> Any:
    if isinstance(member, dict):
        return {key: _stored(each) for key, each in member.items()}
    return to_record(member) if dataclasses.is_dataclass(member) else member


def from_record(kind: type[T], record: dict[str, Any]) -> T:
    """A member whose default is a dataclass is read as one too."""
    defaults = _defaults(kind)  # type: ignore[arg-type]
    check_known(record.keys(), defaults)
    nested = {
        name: from_record(type(defaults[name]), member)
        for name, member in record.items()
        if isinstance(member, dict) and dataclasses.is_dataclass(defaults[name])
    }
    return kind(**record | nested)


def check_known(names: Iterable[str | None], known: Collection[str]) -> None:
    for name in names:
        if name is not None and name not in known:
            raise WrittenByNewer(name)
