"""Connections to PostgreSQL: made on demand, bounded in number and time, with failures worded."""

import asyncio
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import asyncpg

from ctxsvc.adapters.stores.postgres_url import Url
from ctxsvc.errors import Error, StoreFull, StoreUnusable, Unavailable, invalid

PATIENCE_SECONDS = 10.0  # for a connection, a lock, or a statement that does little
BULK_SECONDS = 120.0  # for a statement that may move many megabytes
_CONNECTIONS = 8

FAILURES = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
)

_PROBLEMS = {
    "28": "refused the user or the password; check the URL",
    "3D000": "has no database of that name; create it, or check the URL",
    "42501": "denied a permission; let the user create and use the schema ctxsvc",
    "25006": "is read-only; connect to the primary",
    "53300": "has too many connections; raise max_connections, or run fewer workers",
    "55P03": "has the data locked by another session; end that session, then retry",
    "57014": "took too long; retry",
    "57": "is stopping or starting; retry",
    "08": "dropped the connection; retry",
}
_DAMAGE = "XX001", "XX002", "42P01", "42703", "3F000"  # bad pages, or parts of the schema gone
_BAD_SETTING = "42704", "22023", "55P02", "42601"  # its name, its value, its timing, its syntax


async def connect(url: str) -> asyncpg.Connection:
    parsed = Url(url)
    settings = {
        **parsed.settings,
        "search_path": "ctxsvc",
        "default_transaction_isolation": "read committed",
        "lock_timeout": f"{PATIENCE_SECONDS * 500:.0f}",
        "statement_timeout": f"{BULK_SECONDS * 1000:.0f}",
        "idle_in_transaction_session_timeout": f"{BULK_SECONDS * 1000:.0f}",
        # Every statement goes by an index, and a plan made while a table is small is kept.
        "plan_cache_mode": "force_generic_plan",
        "enable_seqscan": "off",
        "jit": "off",
    }
    seconds = parsed.connect_seconds or PATIENCE_SECONDS
    async with asyncio.timeout(seconds):
        connection = await _log_in(parsed, seconds)
        try:
            if (encoding := connection.get_settings().server_encoding) != "UTF8":
                raise StoreUnusable(
                    f"store: the database's encoding is {encoding}, which cannot hold all text; "
                    "create one with ENCODING 'UTF8'"
                )
            await connection.execute(
                "".join(f"SET {name} = '{value}';" for name, value in settings.items())
                + "SELECT set_config('synchronous_commit', 'on', false)"
                " WHERE current_setting('synchronous_commit') <> 'remote_apply'"  # stronger still
            )
        except BaseException:
            connection.terminate()
            raise
    return connection


async def _log_in(url: Url, seconds: float) -> asyncpg.Connection:
    try:
        return await asyncpg.connect(
            url.for_asyncpg, timeout=seconds, target_session_attrs="primary"
        )
    except ssl.SSLError:
        raise
    except (ValueError, IndexError, OverflowError):  # their text can quote the password
        problem = (
            "is not a PostgreSQL URL that can be used; give postgresql://USER:PASSWORD@HOST/NAME"
            ", with any of / ? # @ , in the password percent-encoded"
        )
        raise invalid("store", problem) from None
    except FileNotFoundError as error:
        raise url.missing_file() or error from None
    except asyncpg.PostgresError as error:
        if _state(error) in _BAD_SETTING and (refusal := url.refused_setting()):
            raise refusal from None
        raise


async def disconnect(connection: asyncpg.Connection) -> None:
    try:
        with suppress(*FAILURES):
            async with asyncio.timeout(1):
                await connection.close()
    finally:
        connection.terminate()


async def open_pool(url: str) -> asyncpg.Pool:
    async def keep_settings(_: asyncpg.Connection) -> None:
        """asyncpg's own reset would undo what `connect` has set."""

    return await asyncpg.create_pool(
        min_size=0,
        max_size=_CONNECTIONS,
        connect=lambda *_, **__: connect(url),
        reset=keep_settings,
    )


async def close_pool(pool: asyncpg.Pool) -> None:
    with suppress(*FAILURES):
        async with asyncio.timeout(1):  # after which the pool cuts what is still open
            await pool.close()


def _state(error: BaseException) -> str:
    return str(getattr(error, "sqlstate", None) or "")


def is_lost(error: BaseException) -> bool:
    if isinstance(error, asyncpg.PostgresError):
        return _state(error).startswith(("08", "57P"))
    return isinstance(error, FAILURES) and not isinstance(error, TimeoutError)


def is_refusal(error: BaseException) -> bool:
    """Whether the server rolled the statement back because of what was in it."""
    severity = getattr(error, "severity_en", None)
    return severity == "ERROR" and _state(error).startswith(("22", "23", "53100", "54", "XX"))


@contextmanager
def wording() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise worded(error) from None


def worded(error: Exception) -> Error:
    """Leaves out the server's own text, which can quote a row, and every part of the URL."""
    state = _state(error)
    if state == "53100" and is_refusal(error):
        return StoreFull("store: PostgreSQL's disk is full; free some space, then retry")
    if state in _DAMAGE:
        return StoreUnusable(f"store: the database is damaged (SQLSTATE {state}); restore a backup")
    if state:
        unlisted = f"failed with {type(error).__name__} (SQLSTATE {state}); see its log"
        problem = _PROBLEMS.get(state) or _PROBLEMS.get(state[:2], unlisted)
    elif isinstance(error, TimeoutError):
        problem = "did not answer in time; retry"
    elif isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        problem = "is a standby; connect to the primary"
    elif isinstance(error, ssl.SSLError):
        problem = "could not be reached over TLS; check sslmode and the certificates"
    elif isinstance(error, socket.gaierror):
        problem = "has a host name that is not known; check the URL"
    elif isinstance(error, OSError):
        cause = f" ({os.strerror(error.errno)})" if error.errno else ""
        problem = f"cannot be reached{cause}; check the URL, and that it is running"
    else:
        problem = _PROBLEMS["08"]
    return Unavailable(f"store: PostgreSQL {problem}")
