"""A coding tool's run, written in any provider's format."""

import json
from itertools import count

FORMATS = ("openai_chat", "openai_responses", "anthropic", "gemini", "bedrock")


def source(name, lines=60):
    return "".join(f"{name}_line_{n} = compute({n}, 'step {n} of it')\n" for n in range(lines))


def rules(name, lines=40):
    return "".join(f"Rule {n} of {name}: check the output before going on.\n" for n in range(lines))


class Run:
    def __init__(self, format, task="Fix the failing build, and keep the API as it is."):
        self.format, self.messages, self._ids = format, [], count()
        self.say("user", task)

    def say(self, role, text):
        if self.format == "gemini":
            role = "user" if role == "user" else "model"
            self.messages.append({"role": role, "parts": [{"text": text}]})
        else:
            content = [{"text": text}] if self.format == "bedrock" else text
            self.messages.append({"role": role, "content": content})
        return self

    def call(self, tool, arguments, output):
        return self.calls([(tool, arguments, output)])

    def calls(self, calls):
        written = [self._written(f"call_{next(self._ids)}", *each) for each in calls]
        made, results = map(list, zip(*written, strict=True))
        if self.format == "openai_chat":
            self.messages += [{"role": "assistant", "content": None, "tool_calls": made}, *results]
        elif self.format == "openai_responses":
            self.messages += made + results
        elif self.format == "gemini":
            self.messages += [{"role": "model", "parts": made}, {"role": "user", "parts": results}]
        else:
            self.messages += [
                {"role": "assistant", "content": made},
                {"role": "user", "content": results},
            ]
        return self

    def reads(self, numbers):
        for n in numbers:
            self.call("Read", {"file_path": f"src/file{n}.py"}, source(f"file{n}"))
        return self

    def _written(self, id, name, arguments, output):
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {
            "openai_chat": (
                {"id": id, "type": "function", "function": function},
                {"role": "tool", "tool_call_id": id, "content": output},
            ),
            "openai_responses": (
                {"type": "function_call", "call_id": id, **function},
                {"type": "function_call_output", "call_id": id, "output": output},
            ),
            "anthropic": (
                {"type": "tool_use", "id": id, "name": name, "input": arguments},
                {"type": "tool_result", "tool_use_id": id, "content": output},
            ),
            "gemini": (
                {"functionCall": {"name": name, "args": arguments}},
                {"functionResponse": {"name": name, "response": {"output": output}}},
            ),
            "bedrock": (
                {"toolUse": {"toolUseId": id, "name": name, "input": arguments}},
                {"toolResult": {"toolUseId": id, "content": [{"text": output}]}},
            ),
        }[self.format]


def holds(messages, text):
    """Whether the text is there whole, as it is or inside a call's JSON."""
    sent = json.dumps(messages)
    once = json.dumps(text)[1:-1]
    return once in sent or json.dumps(once)[1:-1] in sent
