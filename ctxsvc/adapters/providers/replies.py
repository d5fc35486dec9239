"""What all providers' replies have in common: where to look in them, and what is found."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from ctxsvc.adapters.providers.reading import member
from ctxsvc.adapters.providers.refusals import Refusal, refusal_of
from ctxsvc.base import jsontext
from ctxsvc.history.format import Json
from ctxsvc.history.usage import Usage, usage_of

_NO_ERROR = b"null", b"false", b"{}", b'""'


class ParsedReply(NamedTuple):
    usage: Usage | None = None
    # The provider ran its own tools or edited the history, so the bill is not that of the request.
    has_provider_input: bool = False
    refusal: Refusal | None = None  # an error in a reply that began as a success


class BaseReply:
    """Gathers one reply's facts from the values at its paths, as they come.

    A path starts at a whole reply or at one event of a stream, and runs through any arrays.
    """

    usage_paths: tuple[str, ...] = ()
    error_paths: tuple[str, ...] = ("error",)
    provider_input_paths: tuple[str, ...] = ()  # any value here shows it
    type_paths: tuple[str, ...] = ()  # any type here shows it, but the plain ones
    plain_types: Collection[str] = ()
    other_paths: tuple[str, ...] = ()  # for a subclass's own `take`

    def __init__(self) -> None:
        self._report: Json = {}
        self._has_provider_input = False
        self._error = b""

    @classmethod
    @cache
    def path_tree(cls) -> dict[bytes, Any]:
        """The paths, as a `Picker` takes them."""
        tree: dict[bytes, Any] = {}
        signs = cls.provider_input_paths + cls.type_paths
        for path in cls.usage_paths + cls.error_paths + signs + cls.other_paths:
            *parents, last = path.encode().split(b".")
            branch = tree
            for key in parents:
                branch = branch.setdefault(key, {})
            branch[last] = path
        return tree

    def take(self, path: str, text: bytes) -> None:
        """`text` is the JSON of the value, or the start of a very long one."""
        if path in self.usage_paths:
            if isinstance(report := jsontext.loads(text), dict):
                self._add_usage(report)
        elif path in self.error_paths:
            self._error = self._error or (b"" if text.strip() in _NO_ERROR else text)
        elif path in self.type_paths:
            self._has_provider_input |= jsontext.loads(text) not in self.plain_types
        elif path in self.provider_input_paths:
            self._has_provider_input |= bool(text.strip(b"[]{} \t\r\n"))

    def _add_usage(self, report: Json) -> None:
        """A stream's counts are running totals. Some gateways fill in zeros for those they lack."""
        counts_input = usage_of(report) is not None
        self._report |= {
            key: value
            for key, value in report.items()
            if value is not None and (counts_input or not _is_blank(value))
        }

    def shows_provider_input(self, report: Json) -> bool:
        """Whether the usage itself does. Gateways pass this field of Anthropic's on in any API."""
        return not _is_blank(member(report, "server_tool_use"))

    def error(self) -> bytes:
        return self._error

    def result(self) -> ParsedReply:
        return ParsedReply(
            usage_of(self._report),
            self._has_provider_input or self.shows_provider_input(self._report),
            refusal_of(200, error) if (error := self.error()) else None,
        )


def _is_blank(value: Any) -> bool:
    return not any(value.values()) if isinstance(value, dict) else not value
