"""The server's settings: from flags, then CTXSVC_* variables, then a TOML file."""

import difflib
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, ByteSize, Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from ctxsvc.adapters.files.spans import span_seconds
from ctxsvc.adapters.files.text import checked_encoding
from ctxsvc.adapters.files.toml_values import read_toml
from ctxsvc.adapters.stores import default_store_url
from ctxsvc.base.addresses import DEFAULT_ADDRESS, host_and_port, is_local, socket_path
from ctxsvc.base.limits import DEFAULT_LIMITS, Limits
from ctxsvc.errors import invalid

MIB = 2**20
Count = Annotated[int, Field(ge=1, lt=2**31)]  # lt, since an le here would override a setting's own
Size = Annotated[ByteSize, Field(ge=1024)]
Seconds = Annotated[
    float,
    Field(gt=0, allow_inf_nan=False),
    BeforeValidator(lambda value: span_seconds(value) if isinstance(value, str) else value),
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value),
]

_PREFIX = "CTXSVC_"
_COMMAND_VARIABLES = ("CONFIG", "SERVER", "TRACEBACK")
_CLIENT_VARIABLES = tuple(f"CLIENT_{name}" for name in ("TOKEN", "TLS", "CA", "CERT", "KEY"))
_DEVELOPMENT_VARIABLE = re.compile(r"BENCH(?:MARK)?_.*|TEST_.*|SOAK|SAMPLES|CHECKED_BUILD")
# Kubernetes sets these for a service named ctxsvc, or ctxsvc-something.
_INJECTED_VARIABLE = re.compile(r"PORT|(?:.*_)?(?:SERVICE_.*|PORT_\d+_.*)")


class Addresses(NamedTuple):
    """Where a server listens, once any port 0 has been chosen."""

    grpc: str
    http: str | None  # a URL


def _setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, extra="forbid", frozen=True
    )

    listen: str = _setting(DEFAULT_ADDRESS, "HOST:PORT or unix:PATH. Port 0 picks a free one.")
    http: str | None = _setting(None, "HOST:PORT on which to serve JSON over HTTP too.")
    store: SecretStr | None = _setting(
        None, "sqlite:///FILE or postgresql://HOST/NAME. Unset: a file in your data folder."
    )
    workers: Count = _setting(1, "Processes that share the port.", le=256)
    tls_cert: FilePath | None = _setting(None, "The server's certificate chain, in PEM.")
    tls_key: FilePath | None = _setting(None, "Its private key, in PEM.")
    tls_client_ca: FilePath | None = _setting(None, "Requires client certificates from this CA.")
    tokens: FilePath | None = _setting(None, "Requires a bearer token from this file of hashes.")
    insecure: bool = _setting(False, "Allows an address beyond loopback without TLS and tokens.")
    metrics: str | None = _setting(None, "HOST:PORT for Prometheus. Worker N uses PORT + N.")
    probes: str | None = _setting(None, "HOST:PORT for /healthz and /readyz, with no TLS or token.")
    traces: SecretStr | None = _setting(None, "An OTLP/HTTP collector's URL. Needs the otel extra.")
    log_level: LogLevel = _setting("info", "debug, info, warning or error. Debug logs every call.")
    encoding: str | None = _setting(None, "Of the TOML files. Unset: it is detected.")
    models: FilePath | None = _setting(None, "A TOML file of facts about more models.")
    embedder_model: str | None = _setting(
        None, "An ONNX model's name or folder, or with embedder_url the endpoint's model."
    )
    embedder_url: SecretStr | None = _setting(None, "An OpenAI-compatible base URL.")
    embedder_key: SecretStr | None = _setting(None, "Its API key.")
    embedder_timeout: Seconds = _setting(10.0, "Seconds before falling back to keywords.")
    summarizer_model: str | None = _setting(
        None, "The model that writes summaries and learns cards."
    )
    summarizer_url: SecretStr | None = _setting(None, "Its OpenAI-compatible base URL.")
    summarizer_key: SecretStr | None = _setting(None, "Its API key.")
    summarizer_prompt: str | None = _setting(None, "Instructions in place of the default ones.")
    summarizer_timeout: Seconds = _setting(20.0, "Seconds before falling back to extraction.")
    summarizer_input_tokens: Count = _setting(16_000, "Longer input is sent in pieces.")
    cache_bytes: Size = _setting(256 * MIB, "For messages, vectors and summaries seen before.")
    resident_bytes: Size = _setting(1024 * MIB, "For sessions, collections and libraries.")
    retention: Seconds = _setting(
        604_800.0, "How long request ids and changes are kept: seconds, or a span such as 12h, 7d."
    )
    grace: Seconds = _setting(10.0, "Seconds that calls get to finish when the server stops.")
    body_timeout: Seconds = _setting(
        30.0, "Seconds of silence after which an HTTP body is dropped."
    )
    max_calls: Count = _setting(512, "Calls in progress, past which more are refused.", le=10**6)
    max_streams: Count = _setting(10_000, "Open streams, past which more are refused.", le=10**7)
    max_bytes_in_flight: Size = _setting(256 * MIB, "Of requests in progress.")
    max_request_bytes: Size = _setting(DEFAULT_LIMITS.request_bytes, "Of one request.", lt=2**31)
    max_messages: Count = _setting(DEFAULT_LIMITS.messages, "In a call or a session.", le=2**24 - 1)
    max_json_depth: Count = _setting(DEFAULT_LIMITS.json_depth, "Levels of nesting.", le=200)
    max_tags: Count = _setting(DEFAULT_LIMITS.tags, "In a query.", le=65_536)
    max_tag_bytes: Count = _setting(DEFAULT_LIMITS.tag_bytes, "Of one tag.")
    max_prompts: Count = _setting(DEFAULT_LIMITS.prompts, "In a call or a library.", le=2**24 - 1)
    max_cards: Count = _setting(
        DEFAULT_LIMITS.cards, "In a collection or a ranking.", le=14_000_000
    )

    @property
    def store_url(self) -> str:
        return self.store.get_secret_value() if self.store else default_store_url()

    @property
    def limits(self) -> Limits:
        return Limits(**{name: int(getattr(self, f"max_{name}")) for name in Limits.__slots__})


def load_config(flags: dict[str, Any], file: str | os.PathLike[str] | None = None) -> Config:
    """Raises InvalidArgument for anything that would stop the server from serving safely."""
    given = EnvSettingsSource(Config)() | {k: v for k, v in flags.items() if v is not None}
    written = read_toml(Path(file), given.get("encoding")) if file else {}
    layers = {key.replace("-", "_"): value for key, value in written.items()} | given
    # Left to pydantic, a key such as _env_file would be taken for one of its own options.
    if unknown := sorted(layers.keys() - Config.model_fields):
        raise invalid(unknown[0], "is not a setting; see ctxsvc serve --help")
    try:
        config = Config(**layers)
    except ValidationError as error:
        # Its own text quotes the value, which may be a secret.
        fault = error.errors()[0]
        problem = fault["msg"].lower().removeprefix("value error, ")
        raise invalid(str(fault["loc"][0]), f"{problem}; see ctxsvc serve --help") from None
    checked_encoding(config.encoding)
    _check_together(config)
    return config


def variable_warnings() -> list[str]:
    """One for each CTXSVC_* variable that nothing reads. A value may be a secret, so none shows."""
    known = [*map(str.upper, Config.model_fields), *_COMMAND_VARIABLES, *_CLIENT_VARIABLES]
    warnings = []
    for variable, value in sorted(os.environ.items()):
        name = variable.upper().removeprefix(_PREFIX)
        if not (value and variable.upper().startswith(_PREFIX)) or name in known:
            continue
        is_link = name.endswith("_PORT") and value.startswith(("tcp://", "udp://"))
        if is_link or _INJECTED_VARIABLE.fullmatch(name) or _DEVELOPMENT_VARIABLE.fullmatch(name):
            continue
        close = difflib.get_close_matches(name, known, n=1)
        mend = f"did you mean {_PREFIX}{close[0]}?" if close else "see ctxsvc serve --help"
        warnings.append(f"{variable} is not a setting, and is ignored; {mend}")
    return warnings


def _check_together(config: Config) -> None:
    needs = [
        ("tls_cert", "tls_key"),
        ("tls_key", "tls_cert"),
        ("tls_client_ca", "tls_cert"),
        ("embedder_url", "embedder_model"),
        ("embedder_key", "embedder_url"),
        ("summarizer_url", "summarizer_model"),
        ("summarizer_model", "summarizer_url"),
    ]
    for name, other in needs:
        if getattr(config, name) and not getattr(config, other):
            raise invalid(name, f"needs {other}; set both")
    if socket_path(config.listen) is None:
        host_and_port("listen", config.listen)
    elif config.workers > 1:
        raise invalid("workers", "cannot share a Unix socket; listen on a port")
    if config.http:
        host_and_port("http", config.http)
    for name in ("metrics", "probes"):
        if (address := getattr(config, name)) and not host_and_port(name, address)[1]:
            raise invalid(name, "has port 0, where nothing could find it; choose a port")
    if config.traces and not config.traces.get_secret_value().startswith(("http://", "https://")):
        raise invalid("traces", "is not a URL; give one such as http://127.0.0.1:4318")
    is_guarded = config.insecure or (config.tls_cert and config.tokens)
    for name in ("listen", "http"):
        if (address := getattr(config, name)) and not (is_guarded or is_local(address)):
            raise invalid(
                name,
                f"{address} can be reached from other machines; "
                "set tls_cert, tls_key and tokens, or pass --insecure",
            )
