"""What is held for each key between its requests. All of it is in memory, and bounded."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from ctxsvc.adapters.models.table import ModelTable
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.adapters.providers.body_text import UNSETTLED, BodyText, grown, taken_apart
from ctxsvc.adapters.providers.values import checked_fingerprints
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.inline import spend, spend_copying
from ctxsvc.history.calibration import Calibration, within
from ctxsvc.history.options import AgentOptions
from ctxsvc.history.settings import Ask, checked_settings
from ctxsvc.pipeline.job import LearnedLimits
from ctxsvc.proxy.prompt_cache import CacheState, SharedCache
from ctxsvc.proxy.routes import Route
from ctxsvc.proxy.settings import ProxySettings
from ctxsvc.service.fitting import Fitting, prepared
from ctxsvc.service.selector import Selector

_MOST_SELECTORS = 1024
_LESSON_SHARE = 8  # an eighth of the cache is theirs alone, since losing one can move a cut
# An earlier body is found by the bytes just before a multiple of the stride.
_STRIDE, _PROBE_BYTES, _MOST_PROBES = 4096, 256, 64
_NEWEST_TO_KNOW_BY = 12
_FEWEST_TO_KNOW_BY = 8  # messages, since unrelated conversations often open alike
_SYSTEM_ROLE = re.compile(rb'"role": ?"(?:system|developer)"')


class Callers:
    def __init__(self, settings: ProxySettings, models: ModelTable) -> None:
        self.limits = settings.limits
        self.asked = checked_settings(
            settings.max_tokens,
            strategy=settings.strategy,
            save=settings.save,
            options=AgentOptions(keep_tools=settings.keep_tool),
            cache_breakpoints=settings.cache_breakpoints,
        )
        self.tool_tokens = settings.tool_tokens
        for_lessons = settings.cache_bytes // _LESSON_SHARE
        self.cache: ByteCache[Any, Any] = ByteCache(settings.cache_bytes - for_lessons)
        # By a fingerprint a state, and by a landmark a calibration.
        self.states: ByteCache[Any, Any] = ByteCache(for_lessons)
        self._models = models
        self._callers: ByteCache[str, Caller] = ByteCache(_MOST_SELECTORS)
        self._salt = secrets.token_bytes(16)

    def with_key(self, credentials: bytes) -> "Caller":
        scope = hashlib.blake2b(credentials, key=self._salt, digest_size=16).hexdigest()
        if (caller := self._callers.get(scope)) is None:
            caller = Caller(self, scope, Selector(self._models, self.cache, self.limits, scope))
            self._callers.put(scope, caller, 1)
        return caller


class Read(NamedTuple):
    body: BodyText
    fitting: Fitting
    new_bytes: int  # all of them, unless it has only grown since an earlier request


class ConversationState(NamedTuple):
    """Where a conversation stood after a request."""

    cache: CacheState
    learned_limits: LearnedLimits = LearnedLimits()  # with which a request has been accepted
    # What refusals have taught since, and the refused request's fingerprint. The cause may be in
    # any part of that request, so these hold only for one that has all of it.
    unproven: tuple[LearnedLimits, int] | None = None


class StateLookup(NamedTuple):
    """Where a conversation stands before a request."""

    place: int  # at which to keep its next state
    proven: LearnedLimits
    learned_limits: LearnedLimits  # to fit it with
    cache: CacheState
    landmarks: list[tuple[int, int, int]]  # its newest messages, by which to know it if edited


class Caller(NamedTuple):
    shared: Callers
    scope: str
    selector: Selector

    def read(self, route: Route, text: bytes) -> Read:
        cache, limits = self.shared.cache, self.shared.limits
        spend_copying(len(text))
        owner = hash((self.scope, route))
        offsets = range(len(text) // _STRIDE * _STRIDE, 0, -_STRIDE)[:_MOST_PROBES]
        earlier: Read | None = cache.pop_first(_probe(owner, text, at) for at in offsets)
        if earlier and (body := grown(earlier.body, text, limits)):
            known = earlier.body.unmarked
            has_only_grown = body.unmarked[: len(known)] == known
            new_bytes = sum(map(len, body.unmarked[len(known) :])) if has_only_grown else len(text)
            read = Read(body, earlier.fitting, new_bytes)
        else:
            spend(len(text))
            body = taken_apart(text, FORMATS[route.format].list_key, limits)
            read = Read(body, self._prepared(route, body), len(text))
        if body.messages and (offset := body.unsettled_at // _STRIDE * _STRIDE):
            cache.put(_probe(owner, text, offset), read, body.nbytes)
        return read

    def _prepared(self, route: Route, body: BodyText) -> Fitting:
        model = None if body.fields.get("model") else route.model
        ask = Ask(self.shared.asked._replace(model=model), tool_tokens=self.shared.tool_tokens)
        fitting = prepared(self.selector, body.fields, route.format, ask, (), None, None)
        return fitting._replace(compacts=True) if route.compacts else fitting

    def state(self, read: Read) -> StateLookup:
        """From the state of the longest request that this one extends.

        So conversations that begin alike share what was learned until they part, and no longer.
        The system messages are left out, since some clients put the time in them.
        """
        messages, fitting = read.body.unmarked, read.fitting
        first = 0
        while first < len(messages) - 1 and _SYSTEM_ROLE.search(messages[first]):
            first += 1
        seed = hash((self.scope, fitting.format, fitting.parts.model)) % 2**64
        each, prefixes = checked_fingerprints(messages[first:], seed, "messages", 1)
        settled = prefixes[: max(_FEWEST_TO_KNOW_BY, len(prefixes) - UNSETTLED)]
        kept = next(filter(None, map(self.shared.states.get, reversed(settled))), None)
        # A tool may shorten its own old results. Its counts still compare with the bill as before.
        rows = range(len(each) - 1, _FEWEST_TO_KNOW_BY, -1)[:_NEWEST_TO_KNOW_BY]
        landmarks = [(each[0], row, each[row]) for row in rows]
        if kept is None:
            calibration = next(filter(None, map(self.shared.states.get, landmarks)), Calibration())
            kept = ConversationState(CacheState(SharedCache()), LearnedLimits(calibration))
        learned_limits = proven = _adapted(kept.learned_limits, read)
        if kept.unproven and kept.unproven[1] in self._fingerprints(read):
            learned_limits = _adapted(kept.unproven[0], read)
        return StateLookup(settled[-1], proven, learned_limits, kept.cache, landmarks[:2])

    def keep(
        self,
        read: Read,
        found: StateLookup,
        proven: LearnedLimits,
        learned_limits: LearnedLimits,
        cache: CacheState,
    ) -> None:
        state = ConversationState(cache, proven)
        nbytes = 1200 + 130 * len(learned_limits.calibration.steps) + 8 * len(cache.cold_at)
        if learned_limits is not proven:
            state = state._replace(unproven=(learned_limits, self._fingerprints(read)[-1]))
            nbytes *= 2
        self.shared.states.put(found.place, state, nbytes)
        for landmark in found.landmarks if proven.calibration.steps else ():
            self.shared.states.put(landmark, proven.calibration, 400)

    def _fingerprints(self, read: Read) -> Sequence[int]:
        """Of the whole body, with each number of its messages."""
        parts = [read.body.head + read.body.tail, *read.body.unmarked]
        return checked_fingerprints(parts, 0, "messages", 1)[1]


def _probe(owner: int, text: bytes, offset: int) -> tuple[int, int, int]:
    return owner, offset, hash(text[offset - _PROBE_BYTES : offset])


def _adapted(learned_limits: LearnedLimits, read: Read) -> LearnedLimits:
    """They may have been learned further on, from a history that has since been taken back, or
    when more of the window was kept for the reply."""
    size, cap = len(read.body.messages), read.fitting.parts.output_cap or 0
    freed = max(0, learned_limits.output_cap - cap)
    return LearnedLimits(
        within(learned_limits.calibration, size),
        learned_limits.ceiling and learned_limits.ceiling + freed,
        min(learned_limits.stale_before, size),
        min(learned_limits.unsigned_before, size),
        learned_limits.left_alone_until,
        learned_limits.output_cap - freed,
        learned_limits.needs_repair,
        learned_limits.bills,
    )
