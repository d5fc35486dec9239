"""Tells the output of a call that was written as text from the user's own words."""

import re

from ctxsvc.history.conversation.entry import MODEL, Entry, MessagePart

# As Cline heads a result. The reply before it has the call, in tags of that name.
_HEADING = re.compile(r"\[(\w{1,64})(?: [^\n]{0,400})?\] Result:\s{0,8}")
_RESULT_TAG = re.compile(r"<((?:tool|function)_(?:response|results?|output)|observation)[ >]")
_CALL_TAG = re.compile(r"<(?:tool_call|tool_use|function_calls?|function|invoke|action)[ =>]")
_USERS_WORDS = re.compile(r"<(?:feedback|answer|task|user_message)>")


def tool_output(reply: Entry, message: Entry) -> list[MessagePart]:
    """The long parts of a user's message that are plainly the result of a call in the reply."""
    if reply.role is not MODEL:
        return []
    heading = _HEADING.match(message.text)
    if heading and f"<{heading[1]}>" not in reply.text:
        heading = None

    def is_output(text: str) -> bool:
        if heading:
            return message.text.startswith((text, heading[0] + text.lstrip()))
        tag = _RESULT_TAG.match(text)
        return bool(tag and text.rstrip().endswith(f"</{tag[1]}>") and _CALL_TAG.search(reply.text))

    return [p for p in message.parts if is_output(p.text) and not _USERS_WORDS.search(p.text)]
