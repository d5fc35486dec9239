"""A prompt library in memory, and each way to change it."""

from collections.abc import Sequence

import orjson

from ctxsvc.base import checks
from ctxsvc.base.inline import is_bulky
from ctxsvc.base.records import from_record, to_record
from ctxsvc.errors import check_limit
from ctxsvc.prompts.matcher import Matcher
from ctxsvc.prompts.prompt import Prompt, texts_of
from ctxsvc.sources.prompt_catalog import PromptCatalog
from ctxsvc.state.resident import Draft, Resident
from ctxsvc.state.scope import Scope
from ctxsvc.state.store import Item


class Library(Resident):
    kind = "library"

    def __init__(self, scope: Scope, name: str) -> None:
        super().__init__(scope, name)
        self.entries: dict[str, tuple[int, Prompt]] = {}
        self._stored_bytes = 0
        self._catalog: PromptCatalog | None = None

    def apply(self, puts: Sequence[Item], removes: Sequence[str]) -> None:
        for name in (*removes, *(item.key for item in puts)):
            if old := self.entries.pop(name, None):
                self._stored_bytes -= _footprint(old[1])
        for name, position, body in puts:
            prompt = from_record(Prompt, orjson.loads(body))
            self.entries[name] = position, prompt
            self._stored_bytes += _footprint(prompt)
        self._catalog = None

    def in_order(self) -> list[tuple[int, Prompt]]:
        return sorted(self.entries.values(), key=lambda entry: entry[0])

    @property
    def is_indexed(self) -> bool:
        return self._catalog is not None

    def catalog(self) -> PromptCatalog:
        """Built at the first match after a write. It stays good after the lease ends."""
        if self._catalog is None:
            self._catalog = PromptCatalog(Matcher([prompt for _, prompt in self.in_order()]))
        return self._catalog

    @property
    def nbytes(self) -> int:
        return 2048 + self._stored_bytes + (0 if self._catalog is None else self._catalog.nbytes)

    def is_slow_to_apply(self, puts: Sequence[Item], removes: Sequence[str]) -> bool:
        """It drops the catalog, and measures the prompts that go."""
        return is_bulky(0, self._stored_bytes)

    def put(self, prompts: Sequence[Prompt]) -> Draft:
        names = checks.distinct_names("prompts", (prompt.name for prompt in prompts))
        growth = sum(name not in self.entries for name in names)
        self._check_size(len(self.entries) + growth)
        puts = [
            _item(prompt, self.entries.get(prompt.name, (self.new_position(place),))[0])
            for place, prompt in enumerate(prompts)
        ]
        return Draft("put", puts, growth=growth)

    def sync(self, prompts: Sequence[Prompt]) -> Draft:
        """Writes only the prompts that changed, and those from the first that has moved."""
        names = checks.distinct_names("prompts", (prompt.name for prompt in prompts))
        self._check_size(len(names))
        puts, last, added, changed = [], 0, 0, 0
        for place, prompt in enumerate(prompts):
            position, old = self.entries.get(prompt.name, (0, None))
            added += old is None
            changed += old not in (None, prompt)
            last = position if position > last else self.new_position(place)
            if (position, old) != (last, prompt):
                puts.append(_item(prompt, last))
        removes = sorted(self.entries.keys() - names)
        result = {"added": added, "changed": changed, "removed": len(removes)}
        return Draft("put", puts, removes, added - len(removes), result=result)

    def delete(self, names: Sequence[str]) -> Draft:
        for row, name in enumerate(names):
            if name not in self.entries:
                raise self.missing("names", "prompt", name, row)
        return Draft("removed", removes=sorted(set(names)), growth=-len(set(names)))

    def _check_size(self, size: int) -> None:
        check_limit("prompts", size, self.scope.limits.prompts, "prompts", "split the library")


def _footprint(prompt: Prompt) -> int:
    texts = prompt.name, *texts_of(prompt)
    # Not by `sys.getsizeof`, which grows once a text has been encoded.
    return 216 + sum([64 + len(text) * (1 if text.isascii() else 4) for text in texts])


def _item(prompt: Prompt, position: int) -> Item:
    return Item(prompt.name, position, orjson.dumps(to_record(prompt)))
