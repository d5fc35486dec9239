"""One JSON object a line, on standard error. Message text and secrets never go in."""

import logging
import traceback
from datetime import UTC, datetime

import orjson

_FIELDS = (
    *("method", "tenant", "token", "peer", "reason", "unlogged", "seconds", "address", "worker"),
    *("before", "after", "cold"),
)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        is_ours = record.name == "ctxsvc"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # Another library's arguments may quote what it was given.
            "event": record.getMessage() if is_ours else str(record.msg).partition("\n")[0],
            "logger": record.name,
            "pid": record.process,
        }
        line |= {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        if record.exc_info and record.exc_info[0]:
            # So may an exception's text, so only its type and place are logged.
            frames = traceback.extract_tb(record.exc_info[2])
            line["error"] = record.exc_info[0].__name__
            line["trace"] = " < ".join(f"{f.filename}:{f.lineno}" for f in reversed(frames))
        return orjson.dumps(line).decode()


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("ctxsvc").setLevel(level.upper())
