"""What has been worked out from a conversation, kept until the messages behind it change."""

from collections.abc import Hashable
from typing import Any

_MOST_VALUES = 16


class Memo:
    def __init__(self) -> None:
        self._values: dict[Hashable, tuple[int, Any]] = {}

    def put(self, key: Hashable, value: object, *, rests_on: int) -> None:
        """The value holds for as long as the first `rests_on` messages are not regrouped."""
        self._values.pop(key, None)
        self._values[key] = rests_on, value
        if len(self._values) > _MOST_VALUES:
            del self._values[next(iter(self._values))]

    def get(self, key: Hashable) -> Any:
        if (held := self._values.pop(key, None)) is None:
            return None
        self._values[key] = held  # now the last to be forgotten
        return held[1]

    def forget_from(self, start: int) -> None:
        self._values = {key: held for key, held in self._values.items() if held[0] <= start}
