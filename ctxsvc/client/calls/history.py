"""Selection over messages that are sent with the call."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.adapters.providers.values import as_messages
from ctxsvc.base import blobs, checks, jsontext
from ctxsvc.client.exchange import Exchange, Handle, Send, unary
from ctxsvc.client.results import from_reply
from ctxsvc.errors import Error, InvalidArgument, invalid
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import OptionsLike, as_options
from ctxsvc.history.selection import Selection, Summary, TokenCount
from ctxsvc.history.settings import Settings, checked_cold_at
from ctxsvc.history.strategies import as_strategy
from ctxsvc.pipeline.defaults import SELECT
from ctxsvc.v1 import history_pb2 as pb
from ctxsvc.wire import messages as wire
from ctxsvc.wire import selection
from ctxsvc.wire.bundles import bundled
from ctxsvc.wire.errors import from_item_error
from ctxsvc.wire.settings import settings_bytes, strategy_message


def write_history(
    request: Any,
    messages: list[Any],
    format: str | None,
    pin: Iterable[int],
    summary: Summary | None,
) -> None:
    wire.write_messages(request.messages, messages)
    if format is not None:
        request.format = wire.format_number(format)
    if pins := checks.listed("pin", pin):
        request.pin.extend([checks.whole("pin", index) for index in pins])
    if summary is not None:
        selection.write_summary(request.summary, summary)


def _select_request(
    given: list[Any],
    settings: bytes,
    query: str | None,
    format: str | None,
    pin: Iterable[int],
    summary: Summary | None,
    explain: bool,
    embedder: SuppliedVectors | None,
    cold_at: Iterable[int],
) -> bytes:
    query = checks.optional_text("query", query)
    request = pb.SelectRequest(query=query, explain=bool(explain), changes_only=True)
    request.settings.MergeFromString(settings)
    request.cold_at.extend(checked_cold_at(cold_at))
    write_history(request, given, format, pin, summary)
    if embedder is not None:
        vectors = checks.instance("embedder", embedder, SuppliedVectors)
        selection.write_vectors(request.vectors, vectors)
    return request.SerializeToString()


def _batch_item(
    messages: Iterable[Any],
    *,
    query: str | None = None,
    format: str | None = None,
    pin: Iterable[int] = (),
    summary: Summary | None = None,
    explain: bool = False,
    embedder: SuppliedVectors | None = None,
    cold_at: Iterable[int] = (),
    **named: Any,
) -> tuple[bytes, list[Any]]:
    given, settings = as_messages(messages), settings_bytes(*Settings(**named))
    request = _select_request(
        given, settings, query, format, pin, summary, explain, embedder, cold_at
    )
    return request, given


def _selection(reply: Any, given: list[Any]) -> Selection:
    return Selection(messages=selected_messages(reply, given), **selection.read_fields(reply))


def selected_messages(reply: Any, given: list[Any]) -> list[Any]:
    """From a selection that came as a change against the messages `given`."""
    new = like_given(given, wire.read_messages(reply.messages), reply.format)
    return selection.applied(reply, given, new)


def like_given(given: list[Any], new: list[Any], format: int) -> list[Any]:
    """Bedrock's messages come back with bytes to a caller who sent bytes."""
    is_boto3 = bool(new) and wire.format_name(format) == "bedrock" and blobs.holds_bytes(given)
    return blobs.for_boto3(new) if is_boto3 else new


def select(
    self: Handle,
    messages: Iterable[Any],
    *,
    max_tokens: int | None = None,
    query: str | None = None,
    strategy: str = "auto",
    options: OptionsLike = None,
    format: str | None = None,
    model: str | None = None,
    system: Any = None,
    tools: Any = None,
    reserve_tokens: int = 0,
    pin: Iterable[int] = (),
    summary: Summary | None = None,
    explain: bool = False,
    embedder: SuppliedVectors | None = None,
    cache_breakpoints: bool = False,
    calibration: Calibration | None = None,
    save: str = SELECT.save,
    cold_at: Iterable[int] = (),
) -> Exchange[Selection]:
    """As `ctxsvc.select`, with the server's own embedder, summarizer and table of models."""
    given = as_messages(messages)
    settings = settings_bytes(
        max_tokens,
        reserve_tokens,
        None if strategy == "auto" else as_strategy(strategy),
        options,
        model,
        system,
        tools,
        cache_breakpoints or None,
        calibration,
        None if save == SELECT.save else save,
    )
    request = _select_request(
        given, settings, query, format, pin, summary, explain, embedder, cold_at
    )
    response = yield Send("Select", request)
    return _selection(pb.SelectResponse.FromString(response).selection, given)


def select_batch(
    self: Handle, requests: Iterable[Mapping[str, Any]]
) -> Exchange[list[Selection | Error]]:
    """Many selections in one call. Each request holds the arguments of `select`, by name.

    A request that fails gives its error in its place, and the others go on.
    """
    batch: list[bytes] = []
    prepared: list[list[Any] | Error] = []
    for row, arguments in enumerate(checks.listed("requests", requests)):
        try:
            request, given = _batch_item(**arguments)
            batch.append(request)
            prepared.append(given)
        except InvalidArgument as error:
            prepared.append(error)
        except TypeError:
            prepared.append(invalid("requests", "is not a mapping of select's arguments", row=row))
    response = yield Send("BatchSelect", bundled(batch))
    results = iter(pb.BatchSelectResponse.FromString(response).results)

    def outcome(given: list[Any]) -> Selection | Error:
        result = next(results)
        failed = result.HasField("error")
        return from_item_error(result.error) if failed else _selection(result.selection, given)

    return [item if isinstance(item, Error) else outcome(item) for item in prepared]


def should_compress(
    self: Handle, message_count: int, *, strategy: str = "adaptive", options: OptionsLike = None
) -> Exchange[bool]:
    """As `ctxsvc.should_compress`."""
    request = pb.ShouldCompressRequest(
        message_count=checks.whole("message_count", message_count),
        strategy=strategy_message(as_strategy(strategy), as_options(options)),
    )
    return bool((yield from unary("ShouldCompress", request)).should_compress)


def count_tokens(
    self: Handle,
    messages: Iterable[Any],
    *,
    format: str | None = None,
    model: str | None = None,
    system: Any = None,
    tools: Any = None,
) -> Exchange[TokenCount]:
    """As `ctxsvc.count_tokens`."""
    request = pb.CountTokensRequest(
        format=wire.format_number(format),
        model=checks.optional_text("model", model),
        tools_json=None if tools is None else wire.json_text("tools", tools),
    )
    wire.write_messages(request.messages, as_messages(messages))
    wire.write_system(request.system, system)
    reply = yield from unary("CountTokens", request)
    counted: TokenCount = from_reply(TokenCount, reply, format=wire.format_name(reply.format))
    return counted


def fetch(
    self: Handle,
    messages: Iterable[Any],
    handle: str,
    page: int | None = None,
    format: str | None = None,
) -> Exchange[str]:
    """As `ctxsvc.fetch`."""
    request = pb.FetchRequest(
        format=wire.format_number(format),
        handle=checks.text("handle", handle),
        page=None if page is None else checks.whole("page", page, least=1),
    )
    wire.write_messages(request.messages, as_messages(messages))
    return str((yield from unary("Fetch", request)).text)


def fetch_tool(self: Handle, format: str = "openai_chat") -> Exchange[dict[str, Any]]:
    """As `ctxsvc.fetch_tool`."""
    request = pb.FetchToolRequest(format=wire.format_number(checks.text("format", format)))
    return dict(jsontext.loads((yield from unary("FetchTool", request)).tool_json.encode()))
