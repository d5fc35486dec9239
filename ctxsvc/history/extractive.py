"""The default summarizer: the most informative sentences and fields, in their own words."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby

from ctxsvc._core.extract import Extractor
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history.quoting import unquoted

_SPEAKER = re.compile(r"[^:\n]{1,48}: ")

# Words that mark a decision, a constraint or an open task.
_CUES = """
    agree agreed approved cancel cancelled canceled chose chosen confirm confirmed deadline decide
    decided decision due error failed fixed must need needs never pending plan prefer remember
    remaining required todo unresolved want will
    决定 決定 必须 必要 需要 同意 确认 確認 待办 截止 予定
""".split()  # noqa: SIM905

# A tool returns everything it has, while people and the model mention what matters.
_TOOL_WEIGHT = 0.5


class ExtractiveSummarizer:
    """Passages read `speaker: text`, and so do the summary's lines."""

    def __init__(self, count: Callable[[str], int]) -> None:
        self._count = count

    def summarize(self, passages: Sequence[str], max_tokens: int, /) -> str:
        speakers, texts = [], []
        extractor = Extractor(_CUES)
        for passage in passages:
            checkpoint()
            speaker = found.group() if (found := _SPEAKER.match(passage)) else ""
            speakers.append(speaker)
            texts.append(unquoted(passage[len(speaker) :]))
            extractor.add(texts[-1], _TOOL_WEIGHT if speaker.startswith("tool") else 1.0)

        def written(spans: list[tuple[int, int, int]]) -> str:
            lines = []
            for speaker, run in groupby(sorted(spans), key=lambda span: speakers[span[0]]):
                said = " ".join(texts[text][start:end] for text, start, end in run)
                lines.append(speaker + " ".join(said.split()))
            return "\n".join(lines)

        # The kernel only estimates tokens, so it offers extra and the true count settles it.
        spans = extractor.choose(max_tokens * 1.25)
        kept = self._longest_fit(len(spans), lambda size: written(spans[:size]), max_tokens)
        last = "\n".join([" ".join(unquoted(passage).split()) for passage in passages[-8:]])
        return kept or self.head(last, max_tokens)

    def head(self, text: str, max_tokens: int) -> str:
        """As much of the start of the text as fits, in whole words and with a mark at the cut."""

        def start(length: int) -> str:
            if length >= len(text):
                return text
            words = text[: length + 1].rpartition(" ")[0].rstrip()
            return f"{words if len(words) > length // 2 else text[:length]}…"

        return self._longest_fit(min(len(text), 16 * max_tokens), start, max_tokens)

    def _longest_fit(self, most: int, text_of: Callable[[int], str], max_tokens: int) -> str:
        best, low, high, size = "", 0, most, most
        while low < high:
            text = text_of(size)
            if self._count(text) <= max_tokens:
                best, low = text, size
            else:
                high = size - 1
            size = (low + high + 1) // 2
        return best
