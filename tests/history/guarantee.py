"""Selects, and holds the result to the guarantee that every strategy gives."""

import copy
import functools
import pickle

from rs_bpe.bpe import openai as second_tokenizer

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from tests.validity import faults, keeps_request
from tests.validity_distant import is_cleared

STRATEGIES = (
    "stable",
    "recall",
    "agent",
    "sliding_window",
    "relevance",
    "summary",
    "adaptive",
    "combined",
)
SUMMARY_LABEL = "[Summary of earlier messages]\n"
NOTE_LABEL = "[Note on earlier history; not written by the user]\n"
RECALL_LABEL = "[Quoted from earlier in this conversation, for the next request]\n"
_COUNTING = ("format", "model", "system", "tools")


def product_name(format):
    return "message" if format == "typed" else format


def cold():
    """Keywords under which a call finds nothing in any cache."""
    return {"models": copy.copy(builtin_models())}


@functools.cache
def o200k(text):
    return second_tokenizer.o200k_base().count(text)


def role_of(message):
    return message.role if isinstance(message, ctxsvc.Message) else message.get("role")


def text_of(message):
    if isinstance(message, ctxsvc.Message):
        return message.content
    content = message.get("parts") or message["content"]
    return content if isinstance(content, str) else content[0]["text"]


def added_text(message, label):
    """The text of a message that selection added under that label, or None."""
    is_labelled = role_of(message) == "user" and label.strip() in repr(message)[:200]
    return text_of(message) if is_labelled and text_of(message).startswith(label) else None


def without_agents_additions(selection):
    if selection.strategy != "agent":
        return list(selection.messages)
    labels = NOTE_LABEL, RECALL_LABEL
    return [m for m in selection.messages if not any(added_text(m, label) for label in labels)]


def summary_place(selection):
    return next(
        place
        for place, message in enumerate(without_agents_additions(selection))
        if role_of(message) == "user" and SUMMARY_LABEL.strip() in repr(message)
    )


def checked(messages, *, format, **asked):
    """`ctxsvc.select`, for input that is valid or that repair makes so."""
    asked["format"] = product_name(format)
    snapshot = pickle.dumps(messages)
    selection = ctxsvc.select(messages, **asked)
    output = selection.messages
    assert messages == pickle.loads(snapshot), "the input was changed"

    recount = ctxsvc.count_tokens(output, **{key: asked.get(key) for key in _COUNTING}).tokens
    assert selection.tokens == recount, f"{selection.tokens} tokens claimed, {recount} counted"
    if (budget := asked.get("max_tokens")) is not None:
        assert recount <= budget - asked.get("reserve_tokens", 0), "over budget"

    # Repair has to part items, so only a sound history says which belong together.
    is_sound = not faults(format, messages)
    found = faults(format, output, given=messages if is_sound else None)
    assert not found, found
    assert keeps_request(format, messages, output), "the request is missing"
    if is_sound:
        _check_required(messages, selection, asked)
    _check_accounts(messages, selection)
    return selection


def _check_required(messages, selection, asked):
    required = {*asked.get("pin", ()), *range(len(messages))[-1:]}
    if (asked.get("options") or {}).get("preserve_system", True):
        required |= {i for i, m in enumerate(messages) if role_of(m) in ("system", "developer")}
        required -= {i for i in required - {*asked.get("pin", ())} if is_cleared(messages, i)}
    lost = [i for i in required - {*selection.kept} if selection.decisions[i].reason != "emptied"]
    assert not lost, f"required messages {lost} are missing"


def _check_accounts(messages, selection):
    decisions, output = list(selection.decisions), without_agents_additions(selection)
    assert [decision.index for decision in decisions] == list(range(len(messages)))
    assert selection.kept == [d.index for d in decisions if d.fate in ("kept", "shortened")]
    summarized = [d.index for d in decisions if d.fate == "summarized"]
    assert bool(summarized) == selection.has_summary
    if summarized:
        place = summary_place(selection)
        assert text_of(output.pop(place)) == SUMMARY_LABEL + selection.summary.text
        at_gap = sum(index < summarized[0] for index in selection.kept)
        if (compacted := _newest_compaction(output)) >= at_gap:
            assert place > compacted, "the provider would ignore the summary"
            at_gap = place
        # Bedrock's moves up past tool rounds, so as not to follow their results.
        assert place == at_gap or (selection.format == "bedrock" and place < at_gap)
        assert summarized[-1] < selection.summary.covers
    for index, message in zip(selection.kept, output, strict=True):
        if decisions[index].fate == "kept":
            assert message is messages[index], f"message {index} was touched"
        else:
            assert message != messages[index], f"message {index} was not shortened"


def _newest_compaction(items):
    kinds = [item.get("type") if isinstance(item, dict) else None for item in items]
    return max((row for row, kind in enumerate(kinds) if kind == "compaction"), default=-1)


def checked_or_least(messages, *, max_tokens, **asked):
    """As `checked`. If the budget is refused, shows that `needed` is the least that works."""
    try:
        return checked(messages, max_tokens=max_tokens, **asked)
    except ctxsvc.BudgetTooSmall as error:
        needed = error.needed
    assert needed > max_tokens
    try:
        checked(messages, max_tokens=needed - 1, **asked)
    except ctxsvc.BudgetTooSmall as error:
        assert error.needed == needed
    else:
        raise AssertionError(f"less than the {needed} tokens that were asked for is enough")
    return checked(messages, max_tokens=needed, **asked)
