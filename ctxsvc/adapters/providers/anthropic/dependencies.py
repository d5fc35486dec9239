"""Anthropic messages that depend on others far from them, or that hold only for a time."""

from ctxsvc.adapters.providers.reading import blocks_of, member, string
from ctxsvc.adapters.providers.tool_references import listed_tools
from ctxsvc.history.conversation.entry import ALL_BEFORE, SYSTEM, THIS_TURN, Dependencies, Entry
from ctxsvc.history.format import Json


def served_ids(message: Json) -> set[str]:
    """Of the calls that the provider ran, and whose results are in this message."""
    results = (b for b in blocks_of(message) if string(b, "type").endswith("_tool_result"))
    return {string(block, "tool_use_id") for block in results}


def is_awaited(block: Json, served: set[str]) -> bool:
    """Whether it is a call that the provider runs, whose result is for a later message."""
    return string(block, "type").endswith("_tool_use") and string(block, "id") not in served


def dependencies_of(message: Json, entry: Entry) -> Dependencies | None:
    blocks = blocks_of(message)
    if entry.role is SYSTEM:
        # Only text is cleared. A change of tools or of effort stays.
        is_text = all(b.get("type") == "text" for b in blocks) and not message.get("output_config")
        is_cleared = is_text and message.get("clear_at") == "next_user_message"
        return Dependencies(amends=(THIS_TURN,)) if is_cleared else None
    served, called = served_ids(message), {string(block, "id") for block in blocks}
    offers, joins, opens, awaits, sets, position = [*entry.loads], [], [], [], [], 0
    for block in blocks:
        kind, answered = string(block, "type"), string(block, "tool_use_id")
        program = string(member(block, "caller"), "tool_id")
        offers += listed_tools(block.get("tools"))  # OpenAI's search, in a framework's stand-in
        if program and program not in called:
            joins.append(f"program {program}")
        if entry.calls and is_awaited(block, served):
            offers += [f"program {string(block, 'id')}", f"result {string(block, 'id')}"]
            awaits.append((position, offers[-1]))
        elif kind.endswith("_tool_result") and answered not in called:
            joins.append(f"result {answered}")
        elif kind == "tool_result" and block.get("status") == "running":
            opens.append(answered)
        elif kind == "compaction" and (block.get("content") or block.get("encrypted_content")):
            sets.append(ALL_BEFORE)  # unless it failed
        position += kind == "tool_use" or is_awaited(block, served)
    dependencies = Dependencies(
        offers=tuple(offers),
        joins=tuple(joins),
        opens=tuple(opens),
        awaits=tuple(awaits),
        sets=tuple(sets),
    )
    return dependencies if any(dependencies) else None
