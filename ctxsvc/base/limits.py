"""The stated limits. A server can change them; plain functions use these defaults."""

from dataclasses import dataclass

# What a reply is kept under, with room to spare below a default client's 4 MiB.
REPLY_BYTES = 3 * 2**20
# Requests up to this size are bounded by their number, so that bulk traffic cannot shut them out.
SMALL_REQUEST_BYTES = 64 * 1024
RANKED_AT_ONCE = 10_000  # of a collection's cards, in one reply
LARGEST_BATCH = 10_000


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits:
    request_bytes: int = 64 * 2**20
    messages: int = 200_000
    json_depth: int = 128
    tags: int = 256
    tag_bytes: int = 256
    prompts: int = 100_000
    cards: int = 10_000_000

    @property
    def items(self) -> int:
        """In all the lists of one request. Only a request of nearly empty ones can hold more."""
        return max(self.request_bytes // 32, 8 * self.messages)


DEFAULT_LIMITS = Limits()
