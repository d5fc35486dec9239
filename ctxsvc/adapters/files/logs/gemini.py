"""Gemini CLI's logs, which are in ~/.gemini/tmp. A record is written again when it changes."""

from itertools import takewhile
from typing import Any

from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.adapters.files.logs.log import Json, Log, Stretch, objects, seconds_of, text_at
from ctxsvc.history.usage import Usage, usage_of

_NOTICES = "info", "warning", "error"  # shown to the user alone


class GeminiLog(Log):
    tool, format = "gemini", "gemini"

    def __init__(self) -> None:
        super().__init__()
        self._stretches: list[Stretch] = []
        self._records: dict[str, Json] = {}
        self._requests: dict[str, LoggedRequest] = {}  # of this stretch, by the id of the reply
        self._counted: set[str] = set()

    @staticmethod
    def recognises(line: Json) -> bool:
        is_header = "sessionId" in line and "projectHash" in line
        return is_header or (line.get("type") == "gemini" and "id" in line)

    def add(self, line: Json) -> None:
        match line:
            case {"type": "user" | "gemini"}:
                self._add_record(line)
            # Older versions write the whole session as one object.
            case {"messages": records} | {"$set": {"messages": records}}:
                self._replace({})
                for record in objects(records):
                    self.add(record)
            case {"$patch": dict(patch)}:
                self._patch(patch)
            case {"$rewindTo": str(id)}:
                self._replace(dict(takewhile(lambda pair: pair[0] != id, self._records.items())))
            case {"$set": _} | {"sessionId": _}:
                pass
            case _ if line.get("type") not in _NOTICES:
                self.unknown[str(line.get("type") or next(iter(line), None))] += 1

    def finish(self) -> list[Stretch]:
        self._replace({})
        return self._stretches

    def _add_record(self, record: Json) -> None:
        if (id := text_at(record, "id")) is None:
            raise ValueError("no id")
        parts, calls = _parts(record.get("content")), objects(record.get("toolCalls") or [])
        results = [part for call in calls for part in _parts(call.get("result"))]
        if not any("functionCall" in part for part in parts):
            keys = "id", "name", "args"
            parts += [{"functionCall": {k: call[k] for k in keys if k in call}} for call in calls]
        role, seconds = "user" if record["type"] == "user" else "model", seconds_of(record)
        # What a compaction writes again names no model.
        if role == "model" and id not in self._counted and record.keys() & {"model", "tokens"}:
            usage = _usage(record.get("tokens"))
            self._requests[id] = LoggedRequest(0, seconds, text_at(record, "model"), usage, id)
        self._records[id] = {"role": role, "parts": parts, "results": results}

    def _patch(self, patch: Json) -> None:
        """The tool shortens old results between turns. Its updates of replies only restate them."""
        removed = patch.get("removeIds")
        gone = set(map(str, removed)) if isinstance(removed, list) else set()
        records = {id: record for id, record in self._records.items() if id not in gone}
        for update in objects(patch.get("updates") or []):
            id = str(update.get("id"))
            if id in records and records[id]["role"] == "user" and "content" in update:
                records[id] = records[id] | {"parts": _parts(update["content"])}
        if records != self._records:
            self._replace(records)

    def _replace(self, records: dict[str, Json]) -> None:
        """Ends the stretch."""
        stretch = Stretch()
        # Older versions have a result only beside its call.
        answered = {_answers(p) for each in self._records.values() for p in each["parts"]} - {None}
        for id, record in self._records.items():
            if id in self._requests and stretch.messages:
                stretch.requests.append(self._requests[id]._replace(at=len(stretch.messages)))
            if record["parts"]:
                stretch.messages.append({"role": record["role"], "parts": record["parts"]})
            if record["results"] and answered.isdisjoint(map(_answers, record["results"])):
                stretch.messages.append({"role": "user", "parts": record["results"]})
        self._stretches.append(stretch)
        self._counted.update(self._requests)
        self._records, self._requests = records, {}


def _parts(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [content]
    return objects([{"text": each} if isinstance(each, str) else each for each in listed if each])


def _answers(part: Json) -> str | None:
    return text_at(part.get("functionResponse"), "id")


def _usage(tokens: Any) -> Usage | None:
    if not isinstance(tokens, dict):
        return None
    report = {
        "promptTokenCount": tokens.get("input"),
        "cachedContentTokenCount": tokens.get("cached"),
        "candidatesTokenCount": tokens.get("output"),
        "thoughtsTokenCount": tokens.get("thoughts"),
    }
    return usage_of(report)
