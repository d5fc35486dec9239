"""What choosing needs of a request's tools, whatever their format."""

from collections.abc import Sequence
from typing import Any, Protocol

from ctxsvc.tools.catalog import Tool, ToolCatalog


class ToolList(Protocol):
    forced: list[str]  # the names in the body's choice of tool

    @property
    def catalog(self) -> ToolCatalog: ...

    @property
    def can_defer(self) -> bool:
        """Whether the provider can hold tools back, and search them itself."""
        ...

    @property
    def listing_tokens(self) -> int:
        """What the catalog's tools cost while they are deferred."""
        ...

    def written(self, sent: Sequence[Tool], search: str | None) -> Any:
        """The request's tools with these whole, and our search tool with that description.

        With none, the rest are deferred and the search tool is the provider's.
        """
        ...
