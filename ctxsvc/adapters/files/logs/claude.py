"""Claude Code's logs, which are in ~/.claude/projects."""

from typing import Any

from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.adapters.files.logs.log import Json, Log, Stretch, objects, seconds_of, text_at
from ctxsvc.history.usage import usage_of

# Kinds of line that add nothing to a request.
_BOOKKEEPING = frozenset(
    {
        *("agent-name", "ai-title", "api-request", "api-request-blob", "api-request-route"),
        *("atis-latch", "call-started", "cost-state", "custom-title", "file-history-snapshot"),
        *("last-prompt", "mode", "permission-mode", "pr-link", "progress", "queue-operation"),
        *("summary", "system", "tag", "tools-used"),
    }
)


class _Thread:
    """The history of one agent."""

    def __init__(self) -> None:
        self.stretches = [Stretch()]
        self.reminders: list[Json] = []  # sent as one system message, just before the next reply
        self._reply_rows: dict[str, int] = {}
        self._last_reply = -1
        self._clock: float | None = None

    @property
    def now(self) -> Stretch:
        return self.stretches[-1]

    def restart(self, messages: list[Json]) -> None:
        self.stretches.append(Stretch(messages, [], self.now.system, self.now.tools))
        self.reminders, self._reply_rows, self._last_reply = [], {}, -1

    def rewind(self, count: int) -> None:
        """To so many messages, if that takes back a reply."""
        if count <= self._last_reply:
            self.restart(self.now.messages[:count])

    def add_input(self, blocks: list[Json], seconds: float | None) -> None:
        messages, self._clock = self.now.messages, seconds or self._clock
        if messages and messages[-1]["role"] == "user":
            blocks = [*messages.pop()["content"], *blocks]
        if blocks:
            results_first = sorted(blocks, key=lambda block: block.get("type") != "tool_result")
            messages.append({"role": "user", "content": results_first})

    def add_reply(self, message: Json, seconds: float | None, is_new: bool) -> None:
        """A reply has a line for each block, and results may come between them."""
        messages, id, blocks = self.now.messages, text_at(message, "id"), _blocks(message)
        if id in self._reply_rows:
            messages[self._reply_rows[id]]["content"] += blocks
            return
        report = message.get("usage")
        usage = usage_of(report) if isinstance(report, dict) else None
        if self.reminders and is_new:
            messages.append({"role": "system", "content": self.reminders})
            self.reminders = []
        self._last_reply = at = len(messages)
        if is_new and at:
            sent = self._clock or seconds
            self.now.requests.append(LoggedRequest(at, sent, text_at(message, "model"), usage, id))
        if id is not None:
            self._reply_rows[id] = at
        messages.append({"role": "assistant", "content": [*blocks]})


class ClaudeLog(Log):
    tool, format = "claude", "anthropic"

    def __init__(self) -> None:
        super().__init__()
        self._threads = [_Thread()]  # the main one, and then sub-agents
        self._lines: dict[str, Json] = {}  # by uuid
        self._places: dict[str | None, tuple[_Thread, Stretch, int]] = {}  # just after each line
        self._shape: Json = {}
        self._preserved: dict[str, list[Json]] = {}  # lines to go after a summary, by its uuid

    @staticmethod
    def recognises(line: Json) -> bool:
        marks = "parentUuid", "leafUuid", "isSnapshotUpdate"
        is_marked = any(mark in line for mark in marks)
        return "type" in line and (is_marked or (line["type"] == "queue-operation"))

    def add(self, line: Json) -> None:
        uuid = text_at(line, "uuid")
        if uuid in self._lines:
            return
        thread = self._thread_of(line)
        self._read(line, thread, is_new=True)
        if uuid is not None:
            for kept in self._preserved.pop(uuid, ()):
                self._read(kept, thread, is_new=False)
            self._lines[uuid] = {key: line[key] for key in ("type", "message") if key in line}
            self._places[uuid] = thread, thread.now, len(thread.now.messages)

    def finish(self) -> list[Stretch]:
        return [stretch for thread in self._threads for stretch in thread.stretches]

    def _thread_of(self, line: Json) -> _Thread:
        """Older versions write sub-agents into their parent's file."""
        if not line.get("isSidechain"):
            return self._threads[0]
        parent = text_at(line, "parentUuid") or text_at(line, "logicalParentUuid")
        if parent in self._places:
            return self._places[parent][0]
        if parent is None or len(self._threads) == 1:
            self._threads.append(_Thread())
        return self._threads[-1]

    def _read(self, line: Json, thread: _Thread, is_new: bool) -> None:
        match line:
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                pass  # an error that the tool showed
            case {"type": "assistant", "message": dict(message)}:
                thread.add_reply(message, seconds_of(line), is_new)
                if is_new and self._shape:
                    thread.now.system = self._shape.get("system")
                    thread.now.tools = self._shape.get("tools")
            case {"type": "user", "message": dict(message)}:
                self._add_user(line, _blocks(message), thread)
            case {"type": "user" | "assistant"}:
                raise ValueError("no message")
            case {"type": "attachment"}:
                rendered = objects(line.get("rendered") or [])
                blocks = [block for each in rendered for block in _blocks(each)]
                if line.get("renderedRole") == "system":
                    thread.reminders += blocks
                else:
                    thread.add_input(blocks, None)
            case {"type": "system", "subtype": "compact_boundary"}:
                thread.restart([])
                self._note_preserved(line.get("compactMetadata"))
            case {"type": "api-request-shape", "shape": dict(shape)}:
                self._shape = shape
            case _ if (kind := str(line.get("type"))) not in _BOOKKEEPING:
                self.unknown[kind] += 1

    def _add_user(self, line: Json, blocks: list[Json], thread: _Thread) -> None:
        parent = self._places.get(text_at(line, "parentUuid"))
        is_prompt = not line.get("isMeta") and all(b.get("type") != "tool_result" for b in blocks)
        if is_prompt and parent and parent[1] is thread.now:
            thread.rewind(parent[2])
        thread.add_input(blocks, seconds_of(line))

    def _note_preserved(self, metadata: Any) -> None:
        match metadata:
            case {"preservedMessages": {"anchorUuid": str(anchor), "uuids": list(uuids)}}:
                known = [uuid for uuid in map(str, uuids) if uuid in self._lines]
                self._preserved[anchor] = [self._lines[uuid] for uuid in known]


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return objects(content)
