"""What a provider says that it billed for one request, from any provider's usage object."""

from typing import Any, NamedTuple

from ctxsvc.base import checks, jsontext
from ctxsvc.errors import invalid


class Usage(NamedTuple):
    input_tokens: int  # all of them, with those read from the cache or written to it
    cache_read_tokens: int = 0
    cache_write_5m_tokens: int = 0  # or for whatever the provider's default lifetime is
    cache_write_1h_tokens: int = 0  # or for longer
    output_tokens: int = 0  # with reasoning
    # The provider's own input field. Where its API counts the cached parts apart, they were added
    # to this, and so count twice if a gateway had already put them in.
    reported_input_tokens: int = 0

    @property
    def uses_cache(self) -> bool:
        return any((self.cache_read_tokens, self.cache_write_5m_tokens, self.cache_write_1h_tokens))

    def input_near(self, expected: int) -> int:
        """All the input, with the cached part once, for a request counted at `expected`."""
        summed, reported = self.input_tokens, self.reported_input_tokens
        could_hold_cached = 2 * reported >= summed
        is_nearer = summed * reported > expected**2  # by ratio
        return reported if could_hold_cached and is_nearer else summed


class _Fields(NamedTuple):
    """Where one API has each count. A dot leads into an object."""

    input: str
    output: tuple[str, ...]  # these add up
    read: str
    written: str = ""
    written_long: str = ""  # a part of `written`
    is_cache_apart: bool = False  # `input` leaves out what was read and written


_APIS = (
    _Fields(
        "prompt_tokens",  # Chat Completions
        ("completion_tokens",),
        "prompt_tokens_details.cached_tokens",
        "prompt_tokens_details.cache_write_tokens",
    ),
    _Fields("prompt_tokens", ("completion_tokens",), "prompt_cache_hit_tokens"),  # DeepSeek
    _Fields(
        "promptTokenCount",  # Gemini
        ("candidatesTokenCount", "thoughtsTokenCount"),
        "cachedContentTokenCount",
    ),
    _Fields(
        "prompt_token_count",  # Gemini's SDK
        ("candidates_token_count", "thoughts_token_count"),
        "cached_content_token_count",
    ),
    _Fields(
        "input_tokens",  # Anthropic
        ("output_tokens",),
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "cache_creation.ephemeral_1h_input_tokens",
        is_cache_apart=True,
    ),
    _Fields(
        "input_tokens",  # Responses
        ("output_tokens",),
        "input_tokens_details.cached_tokens",
        "input_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
    ),
    _Fields(
        "inputTokens",  # Bedrock
        ("outputTokens",),
        "cacheReadInputTokens",
        "cacheWriteInputTokens",
        is_cache_apart=True,
    ),
)


def usage_of(report: dict[str, Any]) -> Usage | None:
    """None if it counts no input. Raises InvalidArgument if that count is not a whole number."""
    apis = [api for api in _APIS if report.get(api.input) is not None]
    if not apis:
        return None
    # APIs that share a name for the input are told apart by their names for the cache.
    alike = [api for api in apis if api.input == apis[0].input]
    cached = (api for api in alike if _at(report, api.read) or _at(report, api.written))
    api = next(cached, apis[0])
    parts = (api.input, api.read, api.written) if api.is_cache_apart else (api.input,)
    counts = [checks.whole(f"usage.{key}", report.get(key) or 0) for key in parts]
    if not sum(counts):
        return None
    written = _detail(report, api.written)
    written_long = min(written, _detail(report, api.written_long))
    return Usage(
        input_tokens=checks.whole("usage", sum(counts)),
        cache_read_tokens=_detail(report, api.read),
        cache_write_5m_tokens=written - written_long,
        cache_write_1h_tokens=written_long,
        output_tokens=sum(_detail(report, path) for path in api.output),
        reported_input_tokens=counts[0],
    )


def billed_input(usage: Any, expected: int) -> int:
    """All the input tokens of a request, from a caller's usage object or the number itself."""
    if isinstance(usage, int):
        return checks.whole("usage", usage, least=1)
    report = None if usage is None else jsontext.convert(usage)
    if isinstance(report, dict) and (found := usage_of(report)):
        return found.input_near(expected)
    raise invalid("usage", "holds no count of input tokens; give the reply's usage, or the number")


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _detail(report: dict[str, Any], path: str) -> int:
    """An odd detail is no reason to lose the count of the input."""
    count = _at(report, path)
    return count if type(count) is int and count > 0 else 0
