"""The chapters of a prompt whose headings match a tag."""

from collections.abc import Callable

from ctxsvc._core.tags import TagIndex
from ctxsvc.prompts.tags import fold


class Chapters:
    def __init__(self, content: str) -> None:
        from ctxsvc.prompts.markdown import sections  # few callers ask for chapters

        self._content = content
        self._sections = sections(content)
        self._titles = TagIndex([fold(section.title) for section in self._sections])

    def excerpt(
        self, tags: list[bytes], whole_words: bool, room: int, size_of: Callable[[str], int]
    ) -> str:
        """Those that fit the room, taken by how many tags they match, in the prompt's own order.

        A chapter that does not fit may still give the matching chapters inside it.
        """
        hits = self._titles.search(tags, whole_words).sum(axis=0).tolist()
        spans: list[tuple[int, int]] = []
        text = ""
        for number in sorted(range(len(hits)), key=lambda number: -hits[number]):
            start, end = self._sections[number].start, self._sections[number].end
            if not hits[number]:
                break
            if not any(low <= start < high for low, high in spans):
                wider = sorted([(start, end), *(s for s in spans if not start <= s[0] < end)])
                longer = "\n\n".join(self._content[low:high].strip() for low, high in wider)
                if size_of(longer) <= room:
                    spans, text = wider, longer
        return text
