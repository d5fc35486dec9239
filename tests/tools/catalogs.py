"""150 tools, and conversations that use them, in each provider's own shapes."""

import json
from itertools import product

import ctxsvc

SEARCH = "search_more_tools"
VERBS = "cancel", "archive", "export", "rename", "approve"
NOUNS = """
    invoice flight ticket playlist recipe mortgage vaccine parcel contract podcast lecture payroll
    sensor coupon passport tenant donation warranty satellite harvest museum surgery pension voyage
    sculpture glacier orchestra turbine vineyard kennel
""".split()  # noqa: SIM905
NAMES = [f"{verb}_{noun}" for noun, verb in product(NOUNS, VERBS)]
MODELS = {
    "openai_chat": "gpt-4o",
    "openai_responses": "gpt-4o",
    "anthropic": "claude-3-7-sonnet",
    "gemini": "gemini-2.5-pro",
    "bedrock": "anthropic.claude-sonnet-4-5",
    "ai_sdk": "gpt-4o",
}


def description(name):
    return f"Will {name.replace('_', ' one ')}."


def schema(name):
    about = "Its reference, as it was given when it was first entered in the system of record."
    noun = name.partition("_")[2]
    return {
        "type": "object",
        "properties": {f"{noun}_id": {"type": "string", "description": about}},
    }


def _declared(name, key="parameters"):
    return {"name": name, "description": description(name), key: schema(name)}


def body_of(format, messages, model=None):
    body = {"model": model or MODELS[format], "messages": messages}
    match format:
        case "openai_chat":
            return body | {"tools": [{"type": "function", "function": _declared(n)} for n in NAMES]}
        case "openai_responses":
            tools = [{"type": "function", **_declared(name)} for name in NAMES]
            return {"model": body["model"], "input": messages, "tools": tools}
        case "anthropic":
            return body | {"tools": [_declared(name, "input_schema") for name in NAMES]}
        case "gemini":
            tools = [{"functionDeclarations": list(map(_declared, NAMES))}]
            return {"model": body["model"], "contents": messages, "tools": tools}
        case "bedrock":
            specs = [
                _declared(n, "inputSchema") | {"inputSchema": {"json": schema(n)}} for n in NAMES
            ]
            config = {"tools": [{"toolSpec": spec} for spec in specs]}
            return {"modelId": body["model"], "messages": messages, "toolConfig": config}
    tools = {
        name: {"description": description(name), "inputSchema": schema(name)} for name in NAMES
    }
    return body | {"tools": tools, "maxOutputTokens": 100}


def forcing(format, body, name):
    if format == "bedrock":
        return body | {"toolConfig": body["toolConfig"] | {"toolChoice": {"tool": {"name": name}}}}
    calling = {"mode": "ANY", "allowedFunctionNames": [name]}
    return (
        body
        | {
            "openai_chat": {"tool_choice": {"type": "function", "function": {"name": name}}},
            "openai_responses": {"tool_choice": {"type": "function", "name": name}},
            "anthropic": {"tool_choice": {"type": "tool", "name": name}},
            "gemini": {"toolConfig": {"functionCallingConfig": calling}},
            "ai_sdk": {"toolChoice": {"type": "tool", "toolName": name}},
        }[format]
    )


def say(format, text, role="user"):
    if format == "gemini":
        return {"role": role.replace("assistant", "model"), "parts": [{"text": text}]}
    return {"role": role, "content": [{"text": text}] if format == "bedrock" else text}


def tool_round(format, name, arguments, result, id="call_1"):
    match format:
        case "openai_chat":
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": id, "type": "function", "function": function}
            answer = {"role": "tool", "tool_call_id": id, "content": result}
            return [{"role": "assistant", "tool_calls": [call]}, answer]
        case "openai_responses":
            call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
            answer = {"type": "function_call_output", "output": result}
            return [call | {"call_id": id}, answer | {"call_id": id}]
        case "gemini":
            call = {"functionCall": {"name": name, "args": arguments}}
            answer = {"functionResponse": {"name": name, "response": {"result": result}}}
            return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [answer]}]
        case "anthropic":
            call = {"type": "tool_use", "id": id, "name": name, "input": arguments}
            answer = {"type": "tool_result", "tool_use_id": id, "content": result}
        case "bedrock":
            call = {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}
            answer = {"toolResult": {"toolUseId": id, "content": [{"text": result}]}}
        case _:
            ids = {"toolCallId": id, "toolName": name}
            call = {"type": "tool-call", "input": arguments, **ids}
            answer = {"type": "tool-result", "output": {"type": "text", "value": result}, **ids}
    role = "tool" if format == "ai_sdk" else "user"
    return [{"role": "assistant", "content": [call]}, {"role": role, "content": [answer]}]


def tools_of(body):
    return body["tools"] if "tools" in body else (body.get("config") or body["toolConfig"])["tools"]


def whole_names(body):
    """Of the tools whose schemas the model is shown, in their order."""
    if isinstance(tools := tools_of(body), dict):
        return list(tools)
    flat = [each for tool in tools for each in tool.get("functionDeclarations", [tool])]
    shown = [tool.get("function") or tool.get("toolSpec") or tool for tool in flat]
    return [tool["name"] for tool in shown if "name" in tool and not tool.get("defer_loading")]


def tool_cost(format, body):
    counted = {"format": format, "model": body.get("model") or body["modelId"]}
    asked = [say(format, "hi")]
    with_tools = ctxsvc.count_tokens(asked, tools=tools_of(body), **counted)
    return with_tools.tokens - ctxsvc.count_tokens(asked, **counted).tokens
