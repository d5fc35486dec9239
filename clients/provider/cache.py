"""A prompt cache. Each API says where a prompt writes entries, and where it looks for them."""

import time

from clients.provider.api import Prompt, Usage

HOUR = 3600


class PromptCache:
    def __init__(self, smallest: int) -> None:
        self._smallest = smallest
        self._entries: dict[bytes, tuple[float, int]] = {}  # when last used, and seconds of life

    def serve(self, prompt: Prompt) -> Usage:
        now, sizes, digests = time.monotonic(), prompt.sizes, prompt.digests
        read = 0
        for at in prompt.cache_lookups:
            used, life = self._entries.get(digests[at], (now, 0))
            if now < used + life:
                self._entries[digests[at]] = now, life
                read = max(read, sizes[at])
        end = hour_end = read
        for at, life in prompt.cache_writes.items():
            if sizes[at] >= self._smallest:
                self._entries[digests[at]] = now, life
                end = max(end, sizes[at])
                if life == HOUR:
                    hour_end = max(hour_end, sizes[at])
        return Usage(sizes[-1], read, end - read, hour_end - read)
