"""Which headers pass, and what the proxy reads from them."""

from collections.abc import Mapping

from aiohttp import web

from ctxsvc.base.addresses import is_foreign_host

Headers = list[tuple[str, str]]

LONGEST_LINE = 64 * 1024  # of a header or a request's target
REPORT = "x-ctxsvc"

_HOP_BY_HOP = frozenset(
    [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ]
)
_NOT_FOR_UPSTREAM = _HOP_BY_HOP | {"host", "expect"}
_NOT_FOR_NEW_BODY = _NOT_FOR_UPSTREAM | {"content-length", "content-encoding"}
_KEYS = "authorization", "x-api-key", "api-key", "x-goog-api-key"
_DIGESTS = "content-digest", "content-md5", "digest", "repr-digest", "x-amz-content-sha256"


def for_upstream(given: Mapping[str, str], *, has_new_body: bool = False) -> Headers:
    return _passed(given, _NOT_FOR_NEW_BODY if has_new_body else _NOT_FOR_UPSTREAM)


def for_caller(given: Mapping[str, str]) -> Headers:
    return _passed(given, _HOP_BY_HOP)


def _passed(given: Mapping[str, str], dropped: frozenset[str]) -> Headers:
    passed, spellings, named = [], dict[str, str](), list[str]()
    for name, value in given.items():
        if (lower := name.lower()) not in dropped:
            # aiohttp would take a second spelling of a name for a replacement.
            passed.append((spellings.setdefault(lower, name), value))
        elif lower == "connection":
            named += value.lower().replace(",", " ").split()
    if spellings.keys().isdisjoint(named):
        return passed
    return [header for header in passed if header[0].lower() not in named]


def credentials(request: web.BaseRequest) -> bytes:
    """Whatever tells one caller from another."""
    found = [request.headers.get(name, "") for name in _KEYS]
    if "?" in request.raw_path:
        found += [request.query.get(name, "") for name in ("key", "access_token")]
    return "\n".join(found).encode(errors="backslashreplace")


def keys(given: Mapping[str, str]) -> Headers:
    return [(name, given[name]) for name in _KEYS if name in given]


def asked_window(given: Mapping[str, str]) -> int | None:
    """A window larger than the model's usual one, which Anthropic gives to those who ask."""
    return 1_000_000 if "context-1m" in given.get("anthropic-beta", "") else None


def has_digest(given: Mapping[str, str]) -> bool:
    return any(map(given.__contains__, _DIGESTS))


def is_rebound(given: Mapping[str, str]) -> bool:
    """Whether a browser has reached loopback under a name that is not loopback's.

    That is DNS rebinding, by which a page reads replies that CORS would keep from it. Other
    programs may use any name, and other pages are the upstream's to allow or refuse.
    """
    if "origin" not in given and not given.get("user-agent", "").startswith("Mozilla/"):
        return False
    return is_foreign_host(given.get("host", ""))


def quoted(text: str) -> str:
    """As a header's quoted string, which is printable ASCII."""
    if not (text.isascii() and text.isprintable()):
        text = "".join(each if " " <= each <= "~" else "?" for each in text[:300])
    return '"' + text[:300].replace("\\", "\\\\").replace('"', '\\"') + '"'
