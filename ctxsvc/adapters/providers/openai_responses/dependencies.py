"""Responses items that depend on others far from them, or that hold a setting."""

from ctxsvc.adapters.providers.reading import member, string
from ctxsvc.adapters.providers.tool_references import listed_tools
from ctxsvc.history.conversation.entry import ALL_BEFORE, ANY_CALL, Dependencies
from ctxsvc.history.format import Json

CONFIGURATION = "configuration_update"

_CALL_ID_PREFIXES = ("fc_", "ctc_")
_UPDATE = "an update"  # names with a space cannot be a tool's


def dependencies_of(kind: str, item: Json) -> Dependencies | None:
    if kind.endswith("_call") and kind != "mcp_call":
        return _of_call(item)
    call_id, item_id = string(item, "call_id"), string(item, "id")
    approval = string(item, "approval_request_id")
    match kind:
        case "program":
            return Dependencies(offers=(f"program {call_id}",), opens=(call_id,))
        case "tool_search_output":
            return Dependencies(offers=tuple(listed_tools(item.get("tools"))))
        case "mcp_approval_response":
            return Dependencies(offers=(f"approval {approval}",))
        case "mcp_call" if approval:
            # An approval that is sent without its call asks for the call to be made again.
            return Dependencies(joins=(f"approval {approval}",))
        case "compaction":
            return Dependencies(sets=(ALL_BEFORE,))
        case "item_reference" | "" if item_id.startswith(_CALL_ID_PREFIXES):
            return Dependencies(opens=(ANY_CALL,))
    return _of_update(item) if kind == CONFIGURATION else None


def _of_call(item: Json) -> Dependencies | None:
    namespace, program = string(item, "namespace"), string(member(item, "caller"), "caller_id")
    if not (namespace or program or item.get("async")):
        return None
    name = string(item, "name")
    return Dependencies(
        needs=(f"{namespace}.{name}" if namespace else name,),
        joins=(f"program {program}",) if program else (),
        opens=(string(item, "call_id"),) if item.get("async") else (),
    )


def _of_update(item: Json) -> Dependencies:
    """Each setting holds until it is set again. The provider refuses two updates side by side."""
    sets = [
        f"{group}.{key}"
        for group, keys in (("reasoning", ("effort", "experimental")), ("text", ("format",)))
        for key in keys
        if member(item, group).get(key) is not None
    ]
    if member(item, "tools").get("replace") is not None:
        sets.append("tools")
    amends = ["tools"] if item.get("tools") and "tools" not in sets else []
    if any(item[key] for key in item.keys() - {"type", "id", "reasoning", "text", "tools"}):
        amends.append("unknown")
    return Dependencies(
        offers=(_UPDATE,), apart_from=(_UPDATE,), sets=tuple(sets), amends=tuple(amends)
    )
