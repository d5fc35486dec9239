"""Matching prompts, and operations on libraries. A write gives the library's new revision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from ctxsvc.base import checks
from ctxsvc.base.inline import leave_loop, spend, spend_copying
from ctxsvc.prompts.matcher import DEFAULT_BYTE_BUDGET, Matcher, Query
from ctxsvc.prompts.prompt import Prompt, texts_of
from ctxsvc.prompts.result import PromptMatch
from ctxsvc.service import pages
from ctxsvc.service.call import Call
from ctxsvc.service.pages import Page, PageAsked
from ctxsvc.sources.prompt_catalog import PromptCatalog
from ctxsvc.state.libraries.library import Library
from ctxsvc.state.resident import Done, Guard
from ctxsvc.state.store import Head

_PROMPT_COST = 64  # what ranking any prompt costs, as bytes of text


class Wanted(NamedTuple):
    query: Query
    byte_budget: int | None = None
    max_names: int | None = None


def _match(matcher: Matcher, wanted: Wanted) -> PromptMatch:
    query, budget, max_names = wanted
    if query.chapters:
        leave_loop()
    spend(_PROMPT_COST * len(matcher.prompts))
    spend_copying(matcher.label_bytes)
    budget = DEFAULT_BYTE_BUDGET if budget is None else checks.whole("byte_budget", budget)
    return matcher.match(query, budget, max_names and checks.whole("max_names", max_names))


async def ready(call: Call, catalog: PromptCatalog, query: Query) -> Query:
    """The query ranked for this catalog, with the embedder if there is one.

    Call it within `using`, and either with no stored resource open or under `call.with_models`.
    """
    if query.is_tags_alone:
        return query
    return await call.run(False, partial(catalog.ready, query, call.tenant.scope.embedder))


async def match(call: Call, prompts: list[Prompt], wanted: Wanted) -> PromptMatch:
    def work() -> PromptMatch:
        catalog = PromptCatalog(Matcher(prompts))
        query = catalog.ready(wanted.query, call.tenant.scope.embedder)
        return _match(catalog.matcher, wanted._replace(query=query))

    is_slow = call.is_large or wanted.query.chapters or not wanted.query.is_tags_alone
    return await call.run(is_slow, work)


async def catalog_of(call: Call, name: str) -> tuple[PromptCatalog, Head]:
    async with call.open(Library, name) as library:
        catalog = await call.tenant.workers.run(
            not library.is_indexed, library.catalog, stoppable=False
        )
        return catalog, library.head


@contextmanager
def using(call: Call, name: str, catalog: PromptCatalog) -> Iterator[None]:
    """What a catalog comes to remember while it is used counts against its library."""
    before = catalog.nbytes
    try:
        yield
    finally:
        if catalog.nbytes != before:
            call.reweigh(Library, name)


async def match_library(call: Call, name: str, wanted: Wanted) -> tuple[PromptMatch, int, int]:
    """Also gives the revision, and the size of all the library's names and summaries."""
    catalog, head = await catalog_of(call, name)
    with using(call, name, catalog):
        wanted = wanted._replace(query=await ready(call, catalog, wanted.query))
        match = await call.convert(partial(_match, catalog.matcher, wanted))
    return match, head.revision, catalog.matcher.label_bytes


async def describe(call: Call, name: str) -> Head:
    async with call.open(Library, name) as library:
        return library.head


async def list_all(call: Call, asked: PageAsked) -> Page[tuple[str, Head]]:
    return await pages.heads(call, Library, asked)


async def delete(call: Call, name: str, guard: Guard) -> int:
    return await call.delete(Library, name, guard)


async def put(call: Call, name: str, guard: Guard, prompts: Sequence[Prompt]) -> int:
    draft = partial(Library.put, prompts=prompts)
    return (await call.write(Library, name, guard, draft, creates=True)).revision


async def sync(call: Call, name: str, guard: Guard, prompts: Sequence[Prompt]) -> Done:
    """The result says how many were added, changed and removed."""
    draft = partial(Library.sync, prompts=prompts)
    return await call.write(Library, name, guard, draft, creates=True, is_slow=True)


async def remove(call: Call, name: str, guard: Guard, names: Sequence[str]) -> int:
    return (await call.write(Library, name, guard, partial(Library.delete, names=names))).revision


async def get(call: Call, name: str, prompt: str) -> tuple[Prompt, int]:
    """Also gives the revision."""
    async with call.open(Library, name) as library:
        if prompt not in library.entries:
            raise library.missing("name", "prompt", prompt)
        return library.entries[prompt][1], library.head.revision


async def list_prompts(call: Call, name: str, asked: PageAsked) -> Page[Prompt]:
    first = asked.first_position

    def rest() -> Iterator[tuple[int, int, Prompt]]:
        for position, prompt in library.in_order():
            if position >= first:
                yield position, sum(len(text.encode()) + 6 for text in texts_of(prompt)), prompt

    async with call.open(Library, name) as library:
        return await call.run(True, lambda: pages.page_of(asked, library, rest()))
