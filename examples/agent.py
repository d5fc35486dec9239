"""A tool-calling agent that runs 200 turns on a session, cards and a library, through a restart.

At the end it is asked for something that was cut long ago, and fetches it.
The model is scripted, and the server is a temporary one, so this needs no key and no set-up.
"""

import json
import re
from typing import Any

import ctxsvc
from ctxsvc.testing import Server

TURNS = 200
BUDGET = 8000
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "track_order",
            "description": "Gives an order's status and its scans.",
            "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
        },
    },
    ctxsvc.fetch_tool("openai_chat"),
]
PROMPTS = [
    ctxsvc.Prompt("voice", "You work for a parcel service. Be brief.", priority=10),
    ctxsvc.Prompt("tracking", "Always track an order before you answer.", summary="Tracking"),
    ctxsvc.Prompt("refunds", "Refund an order that is over a week late.", summary="Refunds"),
]


def track_order(order: str) -> str:
    number = int(order[1:])
    scans = [{"hub": f"hub-{hub}", "hour": hub * 3} for hub in range(30)]
    locker, grams = f"L{number * 7 % 1000}", number * 13 % 5000
    return json.dumps({"order": order, "grams": grams, "scans": scans, "locker": locker})


def saying(text: str) -> dict[str, Any]:
    return {"role": "assistant", "content": text}


def calling(name: str, call_id: str, **arguments: Any) -> dict[str, Any]:
    call = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "tool_calls": [{"id": call_id, "type": "function", "function": call}],
    }


def scripted_model(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """It knows nothing but what is in `messages`."""
    request = next(each["content"] for each in reversed(messages) if each["role"] == "user")
    order = re.findall(r"A\d+", request)[0]
    return (tell_weight if "weigh" in request else tell_place)(order, messages)


def tell_place(order: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Answers from a card in its context if it can, and otherwise calls the tool."""
    if messages[-1]["role"] == "tool":
        return saying(f"{order} is in locker {json.loads(messages[-1]['content'])['locker']}.")
    if known := re.search(rf"<card [^>]*>\n({order} is in locker \w+\.)", messages[-2]["content"]):
        return saying(known[1])
    return calling("track_order", order, order=order)


def tell_weight(order: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Only the old result has the weight, so it reads what the note stands for, page by page."""
    seen = "\n".join(each.get("content") or "" for each in messages)
    if found := re.search(rf'"{order}", ?"grams": ?(\d+)', seen):
        return saying(f"{order} weighed {found[1]} g.")
    handle = re.findall(r"left out \((cut:\w+)\)", seen)[0]
    page = 1 + max(map(int, re.findall(r"\[page (\d+) of", seen)), default=0)
    return calling("fetch_cut_text", f"page-{page}", handle=handle, page=page)


def take_turn(client: ctxsvc.Client, request: str) -> tuple[str, list[ctxsvc.Context]]:
    chat, contexts = client.session("support"), []
    tools = {"track_order": track_order, "fetch_cut_text": chat.fetch}
    chat.append({"role": "user", "content": request})
    while True:
        context = client.assemble(
            session="support", library="team", tags=["tracking"], cards="facts"
        )
        contexts.append(context)
        reply = scripted_model(context.messages)
        chat.append(reply)
        if "tool_calls" not in reply:
            return reply["content"], contexts
        for call in reply["tool_calls"]:
            function = call["function"]
            try:
                result = tools[function["name"]](**json.loads(function["arguments"]))
            except (ctxsvc.NotFound, ctxsvc.InvalidArgument) as error:
                result = str(error)  # a real model may mistype a handle, and can try again
            chat.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def main() -> None:
    with Server() as server, server.client() as client:
        client.library("team").sync(PROMPTS)
        client.cards("facts").configure()
        client.session("support").create(
            strategy="agent", max_tokens=BUDGET, reserve_tokens=200, tools=TOOLS
        )
        remembered = largest = 0
        for turn in range(TURNS):
            if turn == TURNS // 2:
                server.restart()
            # The last 50 turns ask again about orders that have long left the history.
            order = f"A{1000 + turn % 150}"
            answer, contexts = take_turn(client, f"Where is order {order}?")
            client.cards("facts").put([ctxsvc.Card(order, answer)])
            remembered += len(contexts) == 1
            largest = max(largest, *(context.tokens for context in contexts))
        stored = client.session("support").info().message_count
        weight, contexts = take_turn(client, "What did order A1008 weigh?")
        largest = max(largest, *(context.tokens for context in contexts))
    print(f"{TURNS} turns, {stored} messages stored, {remembered} answered from cards")
    print(f"after fetching {len(contexts) - 1} pages of what was cut: {weight}")
    print(f"the largest context was {largest:,} of {BUDGET:,} tokens")


if __name__ == "__main__":
    main()
