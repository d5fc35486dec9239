# Reads the messages that most histories are made of, without going through their format's reader.
# That reader has the rules, and these must give what it would.


cdef inline str text_at(dict holder, str key):
    value = holder.get(key)
    return value if type(value) is str else None


cdef str plain_text(message):
    """The text of a user's or a model's message that holds nothing else. Otherwise None."""
    if type(message) is not dict or len(<dict>message) != 2:
        return None
    role = text_at(message, "role")
    return text_at(message, "content") if role == "user" or role == "assistant" else None


cdef tuple plain_call(call):
    """The id, name and arguments of a chat call that holds nothing else. Otherwise None."""
    if type(call) is not dict or len(<dict>call) != 3 or text_at(call, "type") is None:
        return None
    called = (<dict>call).get("function")
    if type(called) is not dict or len(<dict>called) != 2:
        return None
    found = text_at(call, "id"), text_at(called, "name"), text_at(called, "arguments")
    return None if None in found else found


cdef opened(message):
    """JSON text as its value. Plain messages hold no numbers, so none of theirs is rounded."""
    if type(message) is not bytes:
        return message
    try:
        return load_json(message)
    except orjson.JSONDecodeError:
        return None


def open_plain_turns(list messages not None, Py_ssize_t start, Py_ssize_t end):
    """Puts each plain turn in place as an object. Returns the first place with more, or `end`."""
    while start < end:
        message = opened(messages[start])
        if plain_text(message) is None:
            break
        messages[start] = message
        start += 1
    return start


@cython.final
cdef class PlainMessages:
    """Reads turns of plain text, and with `chat_tools` the plain calls and results of OpenAI chat.

    `openings` gives the role and the overhead for each role's name. With none, nothing is read.
    """

    cdef object model, count
    cdef dict openings
    cdef bint chat_tools

    def __cinit__(self, model, dict openings not None, bint chat_tools):
        self.model, self.count = model, model.tokenizer.count
        self.openings, self.chat_tools = openings, chat_tools

    def read(self, message):
        """None for any other message."""
        return self.entry_of(message, PY_SSIZE_T_MAX)

    def read_each(self, list messages not None, Py_ssize_t longest):
        """The entry of each plain one with less text than that, and the places of the others."""
        cdef list entries = [self.entry_of(message, longest) for message in messages]
        cdef Py_ssize_t place
        return entries, [place for place in range(len(entries)) if entries[place] is None]

    cdef Entry entry_of(self, message, Py_ssize_t longest):
        cdef int64_t overhead
        if not self.openings or (type(message) is bytes and len(<bytes>message) >= longest):
            return None
        message = opened(message)
        if type(message) is not dict:
            return None
        text = plain_text(message)
        if text:
            if len(text) >= longest:
                return None
            role, overhead = self.openings[(<dict>message)["role"]]
            return Entry.__new__(Entry, role, overhead + <int64_t>self.count(text), text)
        name = text_at(message, "role") if self.chat_tools else None
        if name == "tool":
            return self.result(message, longest)
        return self.calls(message, longest) if name == "assistant" else None

    cdef Tally begin(self, str name):
        role, overhead = self.openings[name]
        return Tally.__new__(Tally, self.model, role, overhead)

    cdef Entry result(self, dict message, Py_ssize_t longest):
        text, call_id = text_at(message, "content"), text_at(message, "tool_call_id")
        name = text_at(message, "name")
        if len(message) != 3 + (name is not None) or not call_id:
            return None
        if text is None or len(text) >= longest:
            return None
        tally = self.begin("tool")
        tally.begin_result()
        tally.text(text)
        tally.answered((call_id,))
        tally.entry.name = name or None
        return tally.finish()

    cdef Entry calls(self, dict message, Py_ssize_t longest):
        text, given = message.get("content"), message.get("tool_calls")
        if len(message) != 2 + ("content" in message) or type(given) is not list:
            return None
        if text is not None and type(text) is not str:
            return None
        cdef list calls = [plain_call(call) for call in <list>given]
        cdef Py_ssize_t length = len(text or "")
        for call in calls:
            if call is None:
                return None
            length += len(call[1]) + len(call[2]) + 1
        if length >= longest:
            return None
        tally = self.begin("assistant")
        if text is not None:
            tally.text(text)
        for call_id, name, arguments in calls:
            tally.call(call_id, name, arguments)
        return tally.finish()
