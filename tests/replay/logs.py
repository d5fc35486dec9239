"""A run that is small enough to work out by hand.

Its four requests have 20, 70, 120 and 140 tokens, so the last two overflow a budget of 100.
"""

import json

LINE = "return moment.astimezone(LOCAL_ZONE)"
SOURCE = f"def to_utc(moment):\n    {LINE}\n"
EDIT = {"path": "src/dates.py", "old": f"    {LINE}\n", "new": "return in_zone(moment, new_zone)"}


def _message(role, tokens, content, **more):
    return {"role": role, "content": content, "token_count": tokens, **more}


def _call(id, arguments, said=""):
    call = {"id": id, "name": "run", "arguments": json.dumps(arguments)}
    return _message("assistant", 10, said, tool_calls=[call])


RUN = [
    _message("system", 10, "Check with run_tests."),
    _message("user", 10, "Fix parse_date."),
    _call("a", {"path": "src/dates.py"}),
    _message("tool", 40, SOURCE, tool_call_id="a"),
    _call("b", {"path": "src/zones.py"}),
    _message("tool", 40, "zone_table = load()", tool_call_id="b"),
    _call("c", EDIT, "parse_date ignores zone_table, and run_tests shows it."),
    _message("tool", 10, "ok", tool_call_id="c"),
    _message("assistant", 10, "I changed src/dates.py."),
]
