"""Prompts that are matched in process."""

from collections.abc import Iterable

from ctxsvc.base import checks
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.base.outside_models import Embedder
from ctxsvc.prompts.matcher import DEFAULT_BYTE_BUDGET, Matcher, checked_prompts
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.query import PathLike, checked_query
from ctxsvc.prompts.result import PromptMatch
from ctxsvc.sources.prompt_catalog import PromptCatalog


class PromptIndex:
    """Prompts indexed once, to be matched often."""

    def __init__(self, prompts: Iterable[Prompt]) -> None:
        self._catalog = PromptCatalog(Matcher(checked_prompts(prompts, DEFAULT_LIMITS)))

    def __len__(self) -> int:
        return len(self._catalog.matcher.prompts)

    def get(self, name: str) -> Prompt:
        """The first prompt of that name. Raises `NotFound` if there is none."""
        matcher = self._catalog.matcher
        return matcher.prompts[matcher.places_of(checks.text("name", name), "name")[0]]

    def match(
        self,
        tags: Iterable[str] = (),
        query: str | None = None,
        paths: Iterable[PathLike] = (),
        *,
        names: Iterable[str] = (),
        byte_budget: int = DEFAULT_BYTE_BUDGET,
        whole_words: bool = False,
        chapters: bool = False,
        exclude: Iterable[str] = (),
        max_names: int | None = None,
        embedder: Embedder | None = None,
    ) -> PromptMatch:
        """See `ctxsvc.match_prompts`. Given the same embedder again, it embeds only the query."""
        asked = checked_query(
            tags,
            whole_words,
            chapters,
            exclude,
            DEFAULT_LIMITS,
            request=query,
            paths=paths,
            names=names,
        )
        byte_budget = checks.whole("byte_budget", byte_budget)
        max_names = None if max_names is None else checks.whole("max_names", max_names)
        return self._catalog.matcher.match(
            self._catalog.ready(asked, embedder), byte_budget, max_names
        )
