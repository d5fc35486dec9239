"""The chapters of a prompt whose headings match a tag."""

from collections.abc import Callable, Iterator

from ctxsvc._core.tags import TagIndex
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.prompts.tags import fold
from ctxsvc.search.scores import best_first

_BETWEEN = "\n\n"


class Chapters:
    def __init__(self, content: str) -> None:
        from ctxsvc.prompts.markdown import sections  # few callers ask for chapters

        self._content = content
        found = sections(content)
        self._spans = [(section.start, section.end) for section in found]
        self._titles = TagIndex([fold(section.title) for section in found])
        self._parents: list[int] = []  # -1 for a chapter that is inside no other
        for number, section in enumerate(found):
            parent = number - 1
            while parent >= 0 and found[parent].end <= section.start:
                parent = self._parents[parent]
            self._parents.append(parent)
        self.nbytes = 500 + 2 * self._titles.nbytes + 180 * len(found)

    def excerpt(
        self, tags: list[bytes], whole_words: bool, room: int, size_of: Callable[[str], int]
    ) -> str:
        """Those that fit the room, taken by how many tags they match, in the prompt's own order.

        A chapter that does not fit may still give the matching chapters inside it.
        """
        hits = self._titles.search(tags, whole_words).sum(axis=0)
        wanted = best_first(hits.astype(int))[: (hits > 0).sum()].tolist()
        # Sizes are added up, which for tokens is only nearly right. So the whole is measured too.
        margin = 0
        while taken := self._fitting(wanted, room - margin, size_of):
            text = _BETWEEN.join(map(self._text, taken))
            if (excess := size_of(text) - room) <= 0:
                return text
            margin = 2 * margin + excess
        return ""

    def _fitting(self, wanted: list[int], room: int, size_of: Callable[[str], int]) -> list[int]:
        """Ascending, and with none inside another."""
        # What an excerpt costs beside its chapters, and what the gap between two does.
        frame = size_of("a") - 1
        gap = size_of(f"a{_BETWEEN}a") - frame - 2
        left = room - frame + gap
        taken: set[int] = set()
        paid_inside: dict[int, int] = {}
        for number in wanted:
            checkpoint()
            outer = list(self._around(number))
            if taken.isdisjoint(outer):
                cost = size_of(self._text(number)) - frame + gap - paid_inside.get(number, 0)
                if cost <= left:
                    left -= cost
                    taken.add(number)
                    paid_inside.update({each: paid_inside.get(each, 0) + cost for each in outer})
        return sorted(number for number in taken if taken.isdisjoint(self._around(number)))

    def _around(self, number: int) -> Iterator[int]:
        while (number := self._parents[number]) >= 0:
            yield number

    def _text(self, number: int) -> str:
        start, end = self._spans[number]
        return self._content[start:end].strip()
