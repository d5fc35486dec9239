"""libpq's URL parameters, for asyncpg, which sends those it does not know on as server settings."""

import os
import re
from urllib.parse import unquote_plus

from ctxsvc.errors import InvalidArgument, invalid

_FILES = "sslrootcert", "sslcert", "sslkey", "sslcrl"
_KNOWN_TO_ASYNCPG = {
    *("host", "port", "dbname", "database", "user", "password", "passfile", "service"),
    *("sslmode", "sslnegotiation", "sslpassword", *_FILES),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
    *("krbsrvname", "gsslib", "target_session_attrs"),
}
# What asyncpg cannot be told, with the values that allow what it does anyway.
_FIXED: dict[str, tuple[str, ...]] = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "gssdelegation": ("0",),
    "load_balance_hosts": ("disable",),
    "max_protocol_version": ("3.0", "3.2", "latest"),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "off", "no"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    **dict.fromkeys(("hostaddr", "require_auth", "requirepeer", "servicefile"), ()),
    **dict.fromkeys(("sslcrldir", "sslkeylogfile", "scram_client_key", "scram_server_key"), ()),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ()),
}
# Text always travels as UTF-8, and servers no longer compress.
_WITHOUT_EFFECT = "client_encoding", "sslcompression"
_KEEPALIVES = "keepalives_idle", "keepalives_interval", "keepalives_count"
_SECRETS = "password", "sslpassword"


class Url:
    """Refuses a parameter that cannot be honoured, by its name and never with its value."""

    def __init__(self, url: str) -> None:
        self._base, _, query = url.partition("#")[0].partition("?")
        # Each stays as it was written, for asyncpg to decode.
        self._pairs = {
            unquote_plus(pair.partition("=")[0]): pair
            for pair in query.split("&")
            if pair.partition("=")[1:] != ("=", "")
        }
        self._may_hold_secret = "@" in query or any(name in self._pairs for name in _SECRETS)
        for name, allowed in _FIXED.items():
            if (value := self._take(name)) and value not in allowed:
                other = f", or set it to {allowed[0]}" if allowed else ""
                raise _refusal(name, f"cannot be honoured; remove it{other}")
        for name in _WITHOUT_EFFECT:
            self._take(name)
        self._respell()

        self.connect_seconds = self._take_number("connect_timeout")
        # asyncpg keeps its socket to itself, so the server's end sends the probes.
        probes = {f"tcp_{name}": self._take_number(name) for name in _KEEPALIVES}
        is_probing = self._take_number("keepalives") != 0
        self.settings = {name: str(value) for name, value in probes.items() if value and is_probing}

    @property
    def for_asyncpg(self) -> str:
        return f"{self._base}?{'&'.join(filter(None, self._pairs.values()))}"

    def missing_file(self) -> InvalidArgument | None:
        for name in _FILES:
            if (path := self._value(name)) and not os.path.exists(path):
                return _refusal(name, "names no file; give the path of one")
        return None

    def refused_setting(self) -> InvalidArgument | None:
        """The error for a server that would not start with the URL's settings, if it has any."""
        names = [name for name in self._pairs if name and name not in _KNOWN_TO_ASYNCPG]
        if not names:
            return None
        # A password that was not percent-encoded can spill into what looks like a name.
        password = self._base.rpartition("@")[0].partition("//")[2].partition(":")[2]
        is_safe = not self._may_hold_secret and all(
            re.fullmatch(r"[\w.]{1,63}", name) and name not in password for name in names
        )
        which = f" ({' or '.join(names)})" if is_safe else ""
        return invalid(
            "store", f"has a parameter that PostgreSQL refuses{which}; correct it or remove it"
        )

    def _respell(self) -> None:
        for name, on, off in ("requiressl", "1", "0"), ("ssl", "true", "false"):
            value = self._take(name)
            if value not in ("", on, off):
                raise _refusal(name, f"must be {on} or {off}")
            if value == on and self._value("sslmode") not in ("verify-ca", "verify-full"):
                self._pairs["sslmode"] = "sslmode=require"
        if fallback := self._pairs.pop("fallback_application_name", ""):
            self._pairs.setdefault("application_name", fallback.removeprefix("fallback_"))

    def _value(self, name: str) -> str:
        return unquote_plus(self._pairs.get(name, "").partition("=")[2])

    def _take(self, name: str) -> str:
        value = self._value(name)
        self._pairs.pop(name, None)
        return value

    def _take_number(self, name: str) -> int | None:
        """As in libpq, a negative number means the same as zero."""
        if not (value := self._take(name).strip()):
            return None
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", value):
            raise _refusal(name, "must be a whole number")
        return max(0, int(value))


def _refusal(name: str, problem: str) -> InvalidArgument:
    return invalid("store", f"the URL's parameter {name} {problem}")
