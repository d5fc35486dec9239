"""Writes each result in fewer tokens, so that the request still holds all that it held."""

import re
from collections.abc import Mapping

import orjson

from ctxsvc._core.json_tables import compacted
from ctxsvc._core.lines import Lines, grouped_by_path, unpadded
from ctxsvc._core.repeats import Visible
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL, OWN_LABELS, SYSTEM, Body, Edit
from ctxsvc.history.conversation.rounds import Answered, path_in

_SHORTEST = 100  # characters
_LONGEST = 2**20  # since its lines or its values take many times its size meanwhile
_OUR_MARKER = "[… "
_JSON = re.compile(r"\s{0,64}[\[{]")
# Gemini wants every result in an object, so tools wrap their text.
_WRAPPED = re.compile(r'\{"(output|result|content)":"')
_UNSAFE_IN_NAME = re.compile(r"[^\w.@+-]")

Counted = dict[tuple[int, int], tuple[str, int]]  # by message and position, a text and its tokens


class Rewriter:
    """Takes the messages that are sent, in order. What it writes depends only on earlier ones."""

    def __init__(self, may_point: bool, counted: Counted) -> None:
        self._counted = counted
        self._visible = Visible() if may_point else None

    @property
    def nbytes(self) -> int:
        return self._visible.nbytes if self._visible else 0

    def edit(
        self,
        conversation: Conversation,
        index: int,
        given: Edit | None,
        cut: Mapping[int, str] | None,
    ) -> Edit | None:
        """The strategy's edit, with the other results rewritten. `cut` has new texts for some."""
        entry = conversation.entries[index]
        if entry.role is MODEL or not entry.bodies:
            if not ((given and given.parts) or index in conversation.repairs):
                self._show(conversation, index)
            return given
        edit, texts, saved = given or Edit(), dict(given.bodies if given else ()), 0
        answers = conversation.rounds.answered_by(index)
        for position, body in conversation.bodies(index):
            if position in texts:
                continue
            text = cut.get(position, body.text) if cut else body.text
            answered = answers[body.result] if body.result < len(answers) else None
            if text is None:
                continue
            written, lines = self._rewritten(text, answered) if _may_rewrite(body) else (text, None)
            if written is not body.text:
                if (tokens := self._tokens(conversation, index, position, written)) < body.tokens:
                    texts[position], saved = written, saved + body.tokens - tokens
                else:
                    written, lines = body.text or "", None
            if self._visible is not None and _is_in_range(written):
                self._visible.add(lines or Lines(_unwrapped(written)[1]), _name_of(answered))
        if not saved:
            return given
        return edit._replace(saved=edit.saved + saved, bodies=tuple(sorted(texts.items())))

    def _show(self, conversation: Conversation, index: int) -> None:
        """Later results may point at what the model or the user wrote."""
        entry = conversation.entries[index]
        if self._visible is None or not _is_in_range(entry.text) or entry.role is SYSTEM:
            return
        # A block of ours will be replaced, and the provider's own results may be shortened.
        if entry.bodies or entry.text.startswith(OWN_LABELS):
            return
        if not conversation.is_ignored(index):
            whose = "your" if entry.role is MODEL else "the user's"
            what = "call" if entry.calls else "message"
            self._visible.add(Lines(entry.text), f"{whose} earlier {what}")

    def _tokens(self, conversation: Conversation, index: int, position: int, text: str) -> int:
        known = self._counted.get((index, position))
        if known is None or known[0] != text:
            known = self._counted[index, position] = text, conversation.format.count(text)
        return known[1]

    def _rewritten(self, text: str, answered: Answered | None) -> tuple[str, Lines | None]:
        """Also gives the lines that it shows, where those have been read."""
        key, inner = _unwrapped(text)
        # The model may copy from a file, or from a command's output, to edit it.
        is_data = key is None and _JSON.match(text) and not (answered and answered.may_show_a_file)
        if is_data:
            # A marker would break JSON that the format holds as a value, or that a program parses.
            data = compacted(text) if answered else None
            return text if data is None or data == text else data, None
        given = Lines(inner)
        lines = grouped_by_path(given)
        if lines is not given and answered and answered.reads_a_file:
            lines = given
        lines = unpadded(lines)
        if self._visible is not None:
            lines = self._visible.with_pointers(lines)
        if lines is given:
            return text, lines
        return lines.text if key is None else orjson.dumps({key: lines.text}).decode(), lines


def _is_in_range(text: str) -> bool:
    return _SHORTEST <= len(text) <= _LONGEST


def _may_rewrite(body: Body) -> bool:
    """With a marker of its own, it could not be told from ours."""
    return body.text is not None and _is_in_range(body.text) and _OUR_MARKER not in body.text


def _unwrapped(text: str) -> tuple[str | None, str]:
    if found := _WRAPPED.match(text):
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:
            return None, text
        if len(value) == 1 and orjson.dumps(value).decode() == text:
            return found[1], value[found[1]]
    return None, text


def _name_of(answered: Answered | None) -> str:
    if answered is None:
        return "an earlier result"
    tool = _UNSAFE_IN_NAME.sub("", answered.call.name[:64])
    file = (path_in(answered.call.arguments) or "").replace("\\", "/").rpartition("/")[2]
    file = _UNSAFE_IN_NAME.sub("", file[:64])
    return f"the earlier {tool} of {file}" if file else f"an earlier {tool} result"
