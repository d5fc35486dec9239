"""Finds the user messages that set tool work going."""

from array import array
from bisect import bisect_left

from ctxsvc.history.conversation.entry import Entry

_FEWEST_CHARACTERS = 24  # of a message that says what to do, rather than "yes, go on"
_LOOKED_AT = 32  # of each kind, so that a selection costs the same however many there are
_DIGITS = b"0123456789"


class Instructions:
    """Reads a conversation as far as it is asked to, and never again.

    A message is *weighty* if it is more than a few words, holds no media, and is not an earlier one
    said again, as a harness's nudges are. Tool work is put down to the last two weighty messages
    before it, since the nearer one often only approves a plan, and to the slight ones since.
    """

    def __init__(self) -> None:
        self._read_to = 0
        self._wordings: set[int] = set()
        self._waiting_weighty: list[int] = []
        self._waiting_slight: list[tuple[int, int]] = []  # with their wordings
        self._weighty: list[int] = []
        self._slight: list[tuple[int, int]] = []
        # For each of those two lists, the call that showed each message to be an instruction.
        self._weighty_calls = array("q")
        self._slight_calls = array("q")

    def before(self, end: int, entries: list[Entry]) -> list[int]:
        """As the first `end` messages show them: weighty ones first, and of each the newest."""
        for index in range(self._read_to, end):
            entry = entries[index]
            if entry.calls:
                self._confirm(index)
            elif entry.is_from_user:
                self._note(index, entry)
        self._read_to = max(self._read_to, end)
        count = bisect_left(self._weighty_calls, end)
        weighty = self._weighty[max(0, count - _LOOKED_AT) : count]
        count = bisect_left(self._slight_calls, end)
        slight = {
            wording: index for index, wording in self._slight[max(0, count - _LOOKED_AT) : count]
        }
        return [*reversed(weighty), *sorted(slight.values(), reverse=True)]

    def _note(self, index: int, entry: Entry) -> None:
        wording = hash(entry.text.encode(errors="ignore").translate(None, _DIGITS))
        is_long = len(entry.text.encode(errors="ignore")) >= _FEWEST_CHARACTERS
        if is_long and not entry.has_media and wording not in self._wordings:
            self._wordings.add(wording)
            self._waiting_weighty = [*self._waiting_weighty[-1:], index]
            earliest = self._waiting_weighty[0]
            self._waiting_slight = [each for each in self._waiting_slight if each[0] > earliest]
        elif entry.text:
            self._waiting_slight.append((index, wording))

    def _confirm(self, call: int) -> None:
        if self._waiting_weighty or self._waiting_slight:
            self._weighty += self._waiting_weighty
            self._weighty_calls.extend([call] * len(self._waiting_weighty))
            self._slight += self._waiting_slight
            self._slight_calls.extend([call] * len(self._waiting_slight))
            self._waiting_weighty, self._waiting_slight = [], []
