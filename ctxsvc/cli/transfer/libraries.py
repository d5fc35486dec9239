"""A whole library of prompts, out of a server and into one."""

from typing import Any

from ctxsvc.base import checks
from ctxsvc.cli.transfer.exports import at_one_revision, each_built
from ctxsvc.client.blocking_client import Library
from ctxsvc.prompts.prompt import Prompt


def exported(library: Library) -> dict[str, Any]:
    return {"prompts": at_one_revision(library.info, library.list)[1]}


def from_export(fields: dict[str, Any]) -> list[Prompt]:
    prompts = each_built("prompts", Prompt, fields.get("prompts"))
    checks.distinct_names("prompts", (prompt.name for prompt in prompts))
    return prompts
