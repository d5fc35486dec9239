"""Codex's logs, which are in ~/.codex/sessions."""

from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.adapters.files.logs.log import Json, Log, Stretch, objects, seconds_of, text_at
from ctxsvc.history.usage import usage_of

# Kinds of line, and of item, that add nothing to a request.
_BOOKKEEPING = frozenset(
    {"event_msg", "ghost_snapshot", "inter_agent_communication_metadata", "world_state"}
)
_ITEMS = frozenset({"additional_tools", "agent_message", "compaction", "message", "reasoning"})


class CodexLog(Log):
    tool, format = "codex", "openai_responses"

    def __init__(self) -> None:
        super().__init__()
        self._stretches = [Stretch()]
        self._instructions: str | None = None
        self._model: str | None = None
        self._clock: float | None = None
        self._is_replying = self._awaits_usage = False
        self._total_usage: object = None

    @staticmethod
    def recognises(line: Json) -> bool:
        return line.get("type") in ("session_meta", "response_item") and "payload" in line

    def add(self, line: Json) -> None:
        kind, payload = str(line.get("type")), line.get("payload")
        match kind, payload:
            case "response_item", dict(item):
                self._add_item(item, seconds_of(line))
            case "session_meta", dict(meta):
                self._instructions = text_at(meta.get("base_instructions"), "text")
            case "turn_context", dict(context):
                self._model = text_at(context, "model") or self._model
            case "token_usage_record", {"usage": dict(counts)}:
                self._add_usage(counts, text_at(payload, "response_id"))
            case "event_msg", {"info": {"last_token_usage": dict(counts)} as info}:
                # The count is written again whenever the rate limits change.
                if (total := info.get("total_token_usage", counts)) != self._total_usage:
                    self._total_usage = total
                    self._add_usage(counts, None)
            case "compacted", dict(compaction):
                self._compact(compaction)
            case "response_item" | "compacted", _:
                raise ValueError("no payload")
            case _ if kind not in _BOOKKEEPING:
                self.unknown[kind] += 1

    def finish(self) -> list[Stretch]:
        for stretch in self._stretches:
            # Newer versions send the instructions among the items, after the tools.
            if not any(item.get("type") == "additional_tools" for item in stretch.messages):
                stretch.system = self._instructions
        return self._stretches

    def _add_item(self, item: Json, seconds: float | None) -> None:
        now = self._stretches[-1]
        if not self._is_sent(item):
            return
        kind = str(item.get("type"))
        is_reply = item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
        if not is_reply:
            self._clock = seconds
        elif now.messages and not self._is_replying:
            now.requests.append(LoggedRequest(len(now.messages), self._clock, self._model))
            self._awaits_usage = True
        self._is_replying = is_reply
        now.messages.append(_as_sent(item))

    def _is_sent(self, item: Json) -> bool:
        kind = str(item.get("type"))
        if kind in _ITEMS or kind.endswith(("_call", "_output")):
            return True
        if kind not in _BOOKKEEPING:
            self.unknown[kind] += 1
        return False

    def _add_usage(self, counts: Json, id: str | None) -> None:
        details = {
            "cached_tokens": counts.get("cached_input_tokens"),
            "cache_write_tokens": counts.get("cache_write_input_tokens"),
        }
        if self._awaits_usage and (usage := usage_of(counts | {"input_tokens_details": details})):
            requests = self._stretches[-1].requests
            requests[-1] = requests[-1]._replace(usage=usage, id=id)
            self._is_replying = self._awaits_usage = False

    def _compact(self, compaction: Json) -> None:
        if (history := compaction.get("replacement_history")) is None:
            summary = {"type": "input_text", "text": text_at(compaction, "message") or ""}
            history = [item for item in self._stretches[-1].messages if item.get("role") == "user"]
            history.append({"type": "message", "role": "user", "content": [summary]})
        self._stretches.append(Stretch([_as_sent(i) for i in objects(history) if self._is_sent(i)]))
        self._is_replying = self._awaits_usage = False


def _as_sent(item: Json) -> Json:
    return {key: value for key, value in item.items() if not key.startswith("internal_")}
