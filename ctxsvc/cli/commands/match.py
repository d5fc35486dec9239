"""`ctxsvc match`: the prompts of a folder that match some tags."""

import math
from contextlib import nullcontext
from typing import Annotated

from rich.text import Text

from ctxsvc import api
from ctxsvc.adapters.files.prompts import load_prompts
from ctxsvc.adapters.files.text import file_name
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import (
    JsonFlag,
    ServerOption,
    connect,
    counted,
    excerpt,
    plain,
    print_json,
    print_table,
    say,
    warn,
)
from ctxsvc.prompts.matcher import DEFAULT_BYTE_BUDGET
from ctxsvc.prompts.result import MatchedPrompt, PromptMatch


def match(
    folder: Annotated[str, shared.argument("FOLDER", "Markdown files, one for each prompt.")],
    tags: shared.Tags,
    byte_budget: shared.ByteBudget = DEFAULT_BYTE_BUDGET,
    whole_words: shared.WholeWords = False,
    chapters: shared.Chapters = False,
    exclude: shared.Exclude = None,
    max_names: shared.MaxNames = None,
    encoding: shared.Encoding = None,
    as_json: JsonFlag = False,
    server: ServerOption = None,
) -> None:
    """Match tags against a folder of prompts."""
    prompts = load_prompts(folder, encoding=encoding)
    if not prompts:
        warn([f"{file_name(folder)} holds no Markdown files"])
    with nullcontext() if server is None else connect(server) as client:
        matched = (client or api).match_prompts(
            tags,
            prompts,
            byte_budget=byte_budget,
            whole_words=whole_words,
            chapters=chapters,
            exclude=exclude or (),
            max_names=max_names,
        )
    print_match(matched, byte_budget, as_json)


def print_match(matched: PromptMatch, byte_budget: int, as_json: bool = False) -> None:
    if as_json:
        print_json(matched)
        return
    groups = [
        (plain("whole", "green"), matched.full_content),
        (plain("chapters", "yellow"), matched.excerpts),
        (plain("index entry", "dim"), matched.index_only),
    ]
    rows = [(form, entry) for form, entries in groups for entry in entries]
    headers = "Prompt", "Goes in as", "Score>", "Bytes>", "Tags~"
    print_table(headers, rows, lambda row: _cells(*row))
    left_off = f", {matched.omitted:,} left off" if matched.omitted else ""
    say(
        f"{counted(len(rows), 'prompt')} in {matched.bytes_used:,} of {byte_budget:,} bytes; "
        f"{len(matched.remaining):,} unmatched{left_off}",
        "bold",
    )
    if matched.over_budget:
        warn(["the priority-10 prompts alone are larger than the budget"])


def _cells(form: Text, entry: MatchedPrompt) -> list[str | Text]:
    score = "always" if math.isinf(entry.score) else f"{entry.score:g}"
    size = f"{len(entry.content.encode()):,}" if entry.content else ""
    return [entry.name, form, score, size, excerpt(", ".join(entry.matched_tags))]
