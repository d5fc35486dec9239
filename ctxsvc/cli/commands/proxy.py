"""`ctxsvc proxy`. Values stay text, and the proxy's settings check them."""

from typing import Annotated, Any

import typer

from ctxsvc.cli.options import Encoding
from ctxsvc.pipeline.defaults import PROXY
from ctxsvc.proxy.settings import DEFAULT_ADDRESS, load_settings


def _option(metavar: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=panel)


MaxTokens = Annotated[
    str | None, _option("N", "The budget for the input. Unset: the model's window.")
]
Save = Annotated[str, _option("LEVEL", "off, lossless, careful or bold.")]
KeepTool = Annotated[
    list[str] | None, _option("NAME", "A cut keeps this tool's results. Repeatable.")
]


def proxy(
    upstream: Annotated[str, _option("URL", "The provider, such as https://api.openai.com.")],
    listen: Annotated[str, _option("HOST:PORT", "Port 0 picks a free one.")] = DEFAULT_ADDRESS,
    max_tokens: MaxTokens = None,
    tool_tokens: Annotated[
        str | None, _option("N", "Defer the tools past this, where the provider can search them.")
    ] = None,
    strategy: Annotated[str, _option("NAME", "How messages are chosen.")] = PROXY.strategy,
    save: Save = PROXY.save,
    keep_tool: KeepTool = None,
    cache_breakpoints: Annotated[
        bool, typer.Option(help="Mark where Anthropic should cache a request.")
    ] = True,
    models: Annotated[str | None, _option("FILE", "A TOML file of facts about models.")] = None,
    encoding: Encoding = None,
    metrics: Annotated[str | None, _option("HOST:PORT", "For Prometheus.")] = None,
    log_level: Annotated[
        str, _option("TEXT", "debug, info, warning or error. Debug logs every call.")
    ] = "info",
    grace: Annotated[
        str | None, _option("SPAN", "Seconds that calls get to finish when it stops.")
    ] = None,
    tls_cert: Annotated[str | None, _option("FILE", "A certificate, in PEM.", "Access")] = None,
    tls_key: Annotated[str | None, _option("FILE", "Its private key, in PEM.", "Access")] = None,
    insecure: Annotated[
        bool,
        typer.Option(
            "--insecure",
            help="Allows an address beyond loopback without TLS, and browsers under any host name.",
            rich_help_panel="Access",
        ),
    ] = False,
    cache_bytes: Annotated[
        str | None, _option("SIZE", "For conversations seen before.", "Limits")
    ] = None,
    body_timeout: Annotated[
        str | None, _option("SPAN", "A body that is silent for this long is dropped.", "Limits")
    ] = None,
    max_calls: Annotated[
        str | None, _option("N", "Calls in progress, past which more are refused.", "Limits")
    ] = None,
    max_bytes_in_flight: Annotated[
        str | None, _option("SIZE", "Of requests that are held to be fitted.", "Limits")
    ] = None,
    max_request_bytes: Annotated[
        str | None, _option("SIZE", "A larger request goes on unchanged.", "Limits")
    ] = None,
) -> None:
    """Fit every request on its way to a provider.

    Give a client the proxy's address as its base URL. The limits default to those of serve.
    """
    settings = load_settings(locals())
    from ctxsvc.proxy import lifecycle

    lifecycle.run(settings, lambda line: print(line, flush=True))
