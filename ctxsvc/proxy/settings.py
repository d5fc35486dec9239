"""The proxy's settings. Those that the server has too take their defaults from it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FilePath, ValidationError

from ctxsvc.base.addresses import host_and_port, is_local
from ctxsvc.base.limits import Limits
from ctxsvc.errors import invalid
from ctxsvc.history.saving.levels import as_level
from ctxsvc.history.strategies import as_strategy
from ctxsvc.pipeline.defaults import PROXY
from ctxsvc.server.config import Config, Count, LogLevel, Seconds, Size

DEFAULT_ADDRESS = "127.0.0.1:8787"


def _as_the_server(name: str) -> Any:
    return Config.model_fields[name].default


class ProxySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    upstream: str
    listen: str = DEFAULT_ADDRESS
    max_tokens: Count | None = None
    tool_tokens: Count | None = None
    strategy: str = PROXY.strategy
    save: str = PROXY.save
    keep_tool: tuple[str, ...] = ()
    cache_breakpoints: bool = PROXY.cache_breakpoints
    models: FilePath | None = None
    encoding: str | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    insecure: bool = False
    metrics: str | None = None
    log_level: LogLevel = "info"
    grace: Seconds = _as_the_server("grace")
    cache_bytes: Size = _as_the_server("cache_bytes")
    body_timeout: Seconds = _as_the_server("body_timeout")
    max_calls: Count = _as_the_server("max_calls")
    max_bytes_in_flight: Size = _as_the_server("max_bytes_in_flight")
    max_request_bytes: Annotated[Size, Field(lt=2**31)] = _as_the_server("max_request_bytes")

    @property
    def max_streams(self) -> int:
        """A streamed reply counts as a call."""
        return 0

    @property
    def limits(self) -> Limits:
        return Limits(request_bytes=int(self.max_request_bytes))


def load_settings(flags: dict[str, Any]) -> ProxySettings:
    try:
        settings = ProxySettings(**{k: v for k, v in flags.items() if v is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        problem = fault["msg"].lower().removeprefix("value error, ")
        raise invalid(str(fault["loc"][0]), f"{problem}; see ctxsvc proxy --help") from None
    as_strategy(settings.strategy)
    as_level(settings.save)
    if settings.keep_tool and settings.strategy != "agent":
        raise invalid("keep_tool", "is an option of the agent strategy; leave out --strategy")
    host_and_port("listen", settings.listen)
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise invalid("tls_cert", "and tls_key need each other; set both")
    if settings.metrics and not host_and_port("metrics", settings.metrics)[1]:
        raise invalid("metrics", "has port 0, where nothing could find it; choose a port")
    if not (is_local(settings.listen) or settings.insecure or settings.tls_cert):
        raise invalid(
            "listen",
            f"{settings.listen} can be reached from other machines, and callers' keys would "
            "travel in clear text; set tls_cert and tls_key, or pass --insecure",
        )
    return settings
