"""Prompts and matches on the wire."""

from collections.abc import Sequence
from typing import Any

from ctxsvc.base.limits import REPLY_BYTES, Limits
from ctxsvc.errors import InvalidArgument, check_limit
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.query import Query, checked_query
from ctxsvc.prompts.result import Entries, MatchedPrompt, PromptMatch
from ctxsvc.v1 import prompt_pb2
from ctxsvc.wire.rpcs import set_fields


def prompt_fields(prompt: Prompt) -> dict[str, Any]:
    return {name: getattr(prompt, name) for name in Prompt.__slots__}


def read_prompt(prompt: prompt_pb2.Prompt) -> Prompt:
    fields: dict[str, Any] = {"name": "", "content": ""} | set_fields(prompt)
    return Prompt(**fields)


def read_prompts(prompts: Sequence[prompt_pb2.Prompt], limits: Limits) -> list[Prompt]:
    check_limit("prompts", len(prompts), limits.prompts, "prompts", "split the library")
    read = []
    for row, prompt in enumerate(prompts):
        try:
            read.append(read_prompt(prompt))
        except InvalidArgument as error:
            raise error.at("prompts", row) from None
    return read


def read_query(query: prompt_pb2.TagQuery, limits: Limits) -> Query:
    return checked_query(
        query.tags[:],
        query.whole_words,
        query.chapters,
        query.exclude[:],
        limits,
        request=query.request,
        paths=query.paths[:],
        names=query.names[:],
    )


def _fields(entry: MatchedPrompt) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in MatchedPrompt.__slots__}


def write_match(into: prompt_pb2.PromptMatch, match: PromptMatch, is_capped: bool) -> None:
    """Unless the caller set its own cap, names stop before the reply grows too large."""
    for entry in match.full_content:
        into.full_content.add(**_fields(entry))
    for entry in match.excerpts:
        into.excerpts.add(**_fields(entry))
    room = 2**62 if is_capped else REPLY_BYTES
    for entry in match.index_only:
        room -= into.index_only.add(**_fields(entry)).ByteSize() + 4
        if room < 0:
            del into.index_only[-1]
            break
    for entry in match.remaining:
        if (room := room - len(entry.name.encode()) - 4) < 0:
            break
        into.remaining.append(entry.name)
    names = match.omitted + len(match.index_only) + len(match.remaining)
    into.omitted = names - len(into.index_only) - len(into.remaining)
    into.bytes_used, into.over_budget = match.bytes_used, match.over_budget
    into.warnings.extend(match.warnings)


def _read_entry(entry: prompt_pb2.MatchedPrompt) -> MatchedPrompt:
    fields = set_fields(entry)
    fields["matched_tags"] = tuple(entry.matched_tags)
    return MatchedPrompt(**fields)


def read_match(match: prompt_pb2.PromptMatch) -> PromptMatch:
    return PromptMatch(
        full_content=Entries(match.full_content, _read_entry),
        excerpts=Entries(match.excerpts, _read_entry),
        index_only=Entries(match.index_only, _read_entry),
        remaining=Entries(match.remaining, lambda name: MatchedPrompt(name=name)),
        omitted=match.omitted,
        bytes_used=match.bytes_used,
        over_budget=match.over_budget,
        warnings=tuple(match.warnings),
    )
