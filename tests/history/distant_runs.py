"""Valid histories whose messages depend on distant ones."""

import random

from tests.history.sketches import says, text, thinking, tool_result, tool_use, words


def running(id):
    return tool_result(id, "Started.") | {"status": "running"}


def server_use(id):
    return {"type": "server_tool_use", "id": id, "name": "code_execution", "input": {}}


def server_result(id, stdout="done"):
    content = {"type": "code_execution_result", "stdout": stdout, "stderr": "", "return_code": 0}
    return {"type": "code_execution_tool_result", "tool_use_id": id, "content": content}


def compaction(content):
    return {"type": "compaction", "content": content}


def reminder(content):
    return says("system", content) | {"clear_at": "next_user_message"}


def call(id, name="search", **fields):
    return {"type": "function_call", "call_id": id, "name": name, "arguments": "{}", **fields}


def output(id, content="done"):
    return {"type": "function_call_output", "call_id": id, "output": content}


def program(id):
    return {"type": "program", "id": f"pr_{id}", "call_id": id, "code": "go()", "fingerprint": "f"}


def child_round(id, parent, content="done"):
    caller = {"caller": {"type": "program", "caller_id": parent}}
    return [call(id, **caller), output(id, content) | caller]


def tool_search(id, name, execution="client"):
    search = {"type": "tool_search_call", "call_id": id, "execution": execution, "arguments": {}}
    tool = {"type": "function", "name": name, "description": words(30)}
    tools = [{"type": "namespace", "name": "crm", "tools": [tool]}]
    return [search, search | {"type": "tool_search_output", "tools": tools}]


def update(**settings):
    return {"type": "configuration_update", **settings}


def approved_call(id, content="done"):
    named = {"name": "pay", "server_label": "bank", "arguments": "{}"}
    return [
        {"type": "mcp_approval_request", "id": id, **named},
        {"type": "mcp_approval_response", "approval_request_id": id, "approve": True},
        {"type": "mcp_call", "id": f"m{id}", "approval_request_id": id, "output": content, **named},
    ]


def anthropic_run(seed, turns=12):
    chance, messages, jobs = random.Random(seed), [], []
    for turn in range(turns):
        id, body = f"c{turn}", words(chance.choice((5, 40, 200)))
        thought = [thinking()] * chance.randrange(2)
        messages.append(says("user", f"Request {turn}."))
        match chance.randrange(7):
            case 0 | 1:
                messages += [says("assistant", [*thought, tool_use(id)])]
                messages += [says("user", [running(id)])]
                jobs.append(id)
            case 2:
                child = {"caller": {"type": "code_execution_20260120", "tool_id": id}}
                for step, opening in enumerate(([server_use(id)], [], [])):
                    messages += [says("assistant", [*opening, tool_use(f"{id}.{step}") | child])]
                    messages += [says("user", [tool_result(f"{id}.{step}", body)])]
                messages.append(says("assistant", [server_result(id, body), *thought, text()]))
            case 3:
                messages.append(reminder(f"Reminder {turn}."))
            case 4:
                summary = chance.choice((f"Summary {turn}.", None))
                messages.append(says("assistant", [compaction(summary), text()]))
        messages.append(says("assistant", [*thought, text(body)]))
        if jobs and chance.random() < 0.4:
            is_final = chance.random() < 0.6
            late = [tool_result(jobs.pop(0), body) if is_final else running(jobs[0])]
            if chance.randrange(2):
                messages.append(says("assistant", [tool_use(f"wait{turn}")]))
                late.append(tool_result(f"wait{turn}"))
            messages += [says("user", late), says("assistant", f"Noted {turn}.")]
    return [*messages, says("user", "Well?")]


def responses_run(seed, turns=12):
    chance, items, jobs, tools = random.Random(seed), [], [], ["search"]
    for turn in range(turns):
        id, body = f"c{turn}", words(chance.choice((5, 40, 200)))
        if chance.random() < 0.3:
            settings = (
                {"reasoning": {"effort": f"level {turn}"}},
                {"text": {"format": {"type": "text"}}},
                {"tools": {chance.choice(("add", "replace")): [{"name": id}]}},
            )
            items.append(update(**chance.choice(settings)))
        items.append(says("user", f"Request {turn}."))
        match chance.randrange(8):
            case 0:
                items.append(call(id) | {"async": True})
                jobs.append(id)
            case 1:
                items += [program(id), *child_round(f"{id}.1", id, body)]
                items += child_round(f"{id}.2", id)
                items.append({"type": "program_output", "call_id": id, "result": body})
            case 2:
                items += tool_search(id, f"tool_{turn}", chance.choice(("client", "server")))
                tools.append(f"tool_{turn}")
            case 3:
                items += approved_call(id, body)
            case 4:
                items.append({"type": "compaction", "encrypted_content": f"sealed {turn}"})
            case _:
                named = chance.choice(({}, {"namespace": "crm"}))
                items += [call(id, chance.choice(tools), **named), output(id, body)]
        items.append(says("assistant", body))
        if jobs and chance.random() < 0.3:
            items += [output(jobs.pop(0), body), says("assistant", f"Noted {turn}.")]
    return [*items, says("user", "Well?")]


RUNS = {"anthropic": anthropic_run, "openai_responses": responses_run}
