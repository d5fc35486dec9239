"""A tool-calling agent that runs 200 turns on a session, cards and a library, through a restart.

The model is scripted, and the server is a temporary one, so this needs no key and no set-up.
"""

import json
import re
from typing import Any

import ctxsvc
from ctxsvc.testing import Server

TURNS = 200
BUDGET = 3000
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "track_order",
            "description": "Gives an order's status and its scans.",
            "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
        },
    }
]
PROMPTS = [
    ctxsvc.Prompt("voice", "You work for a parcel service. Be brief.", priority=10),
    ctxsvc.Prompt("tracking", "Always track an order before you answer.", summary="Tracking"),
    ctxsvc.Prompt("refunds", "Refund an order that is over a week late.", summary="Refunds"),
]


def track_order(order: str) -> str:
    scans = [{"hub": f"hub-{hub}", "hour": hub * 3} for hub in range(30)]
    return json.dumps({"order": order, "scans": scans, "locker": f"L{int(order[1:]) * 7 % 1000}"})


def scripted_model(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Answers from a card in its context if it can, and otherwise calls the tool."""
    if messages[-1]["role"] == "tool":
        found = json.loads(messages[-1]["content"])
        return {"role": "assistant", "content": f"{found['order']} is in locker {found['locker']}."}
    order = re.findall(r"A\d+", messages[-1]["content"])[0]
    if known := re.search(rf"<card [^>]*>\n({order} is in locker \w+\.)", messages[-2]["content"]):
        return {"role": "assistant", "content": known[1]}
    call = {"name": "track_order", "arguments": json.dumps({"order": order})}
    return {
        "role": "assistant",
        "tool_calls": [{"id": order, "type": "function", "function": call}],
    }


def take_turn(client: ctxsvc.Client, request: str) -> tuple[str, list[ctxsvc.Context]]:
    chat, contexts = client.session("support"), []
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
            result = track_order(**json.loads(call["function"]["arguments"]))
            chat.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def main() -> None:
    with Server() as server, server.client() as client:
        client.library("team").sync(PROMPTS)
        client.cards("facts").configure()
        client.session("support").create(max_tokens=BUDGET, reserve_tokens=200, tools=TOOLS)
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
    print(f"{TURNS} turns, {stored} messages stored, {remembered} answered from cards")
    print(f"the largest context was {largest:,} of {BUDGET:,} tokens")


if __name__ == "__main__":
    main()
