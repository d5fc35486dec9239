"""The stated limits. A server can change them; plain functions use these defaults."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits:
    request_bytes: int = 64 * 2**20
    messages: int = 200_000
    json_depth: int = 128
    tags: int = 256
    tag_bytes: int = 256
    prompts: int = 100_000
    cards: int = 10_000_000


DEFAULT_LIMITS = Limits()
