"""Opens the SQLite file, brings its schema up to date, and words its failures."""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from ctxsvc.errors import Error, StoreFull, StoreUnusable, Unavailable

APPLICATION_ID = int.from_bytes(b"ctxs")
BUSY_SECONDS = 5.0

# The schema's version is the number of these that have run. Add to the list; never edit it.
MIGRATIONS = [
    """
    CREATE TABLE things (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        tenant TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        revision INTEGER NOT NULL,
        first_revision INTEGER NOT NULL,
        size INTEGER NOT NULL,
        created_at REAL NOT NULL,
        updated_at REAL NOT NULL,
        expires_at REAL,
        meta BLOB NOT NULL,
        UNIQUE (tenant, kind, name)
    );
    CREATE INDEX things_by_expiry ON things (expires_at) WHERE expires_at IS NOT NULL;
    CREATE TABLE items (
        thing INTEGER NOT NULL,
        key TEXT NOT NULL,
        position INTEGER NOT NULL,
        body BLOB NOT NULL,
        PRIMARY KEY (thing, key)
    );
    CREATE TABLE changes (
        thing INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        at REAL NOT NULL,
        event TEXT NOT NULL,
        keys BLOB NOT NULL,
        request_id TEXT,
        digest INTEGER NOT NULL,
        result BLOB NOT NULL,
        PRIMARY KEY (thing, revision)
    ) WITHOUT ROWID;
    CREATE UNIQUE INDEX changes_by_request ON changes (thing, request_id)
        WHERE request_id IS NOT NULL
    """
]


def connect(path: Path, timeout: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Never creates the file, so one that was deleted is not silently replaced."""
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, timeout, isolation_level=None, check_same_thread=False, uri=True)


def create_private(path: Path) -> None:
    """SQLite gives its journal the permissions of the file."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def open_for_writing(path: Path) -> sqlite3.Connection:
    try:
        with suppress(FileExistsError):
            create_private(path)
    except OSError as error:
        raise Unavailable(f"store: cannot make {path} ({error.strerror}); choose another") from None
    database = connect(path)
    try:
        version = schema_version(database, path)
        _use_wal(database)
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA fullfsync = ON")  # macOS needs it for FULL to mean anything
        database.execute("PRAGMA secure_delete = ON")
        database.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        if version < len(MIGRATIONS):
            _migrate(database, path)
    except BaseException:
        database.close()
        raise
    return database


def schema_version(database: sqlite3.Connection, path: Path) -> int:
    """Refuses a file that is not ours, or is newer than this release, before any write."""
    application, version, tables = database.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if version > len(MIGRATIONS):
        raise StoreUnusable(
            f"store: {path} has format {version}, and this release reads up to {len(MIGRATIONS)}; "
            "upgrade ctxsvc"
        )
    if tables and application != APPLICATION_ID:
        raise StoreUnusable(f"store: {path} is another program's database; choose another file")
    return int(version)


def _use_wal(database: sqlite3.Connection) -> None:
    # Changing the journal mode ignores the busy timeout, and workers start together.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    database.execute("BEGIN IMMEDIATE")
    for migration in MIGRATIONS[schema_version(database, path) :]:
        for statement in migration.split(";"):
            database.execute(statement)
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    database.execute("COMMIT")


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def is_busy(error: sqlite3.Error) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def worded(error: sqlite3.Error) -> Error:
    if _code(error) == sqlite3.SQLITE_FULL:
        return StoreFull("store: the disk is full and nothing was written; free some space")
    if _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return StoreUnusable(f"store: the file is damaged ({error}); restore a backup")
    if is_busy(error):
        return Unavailable("store: another program has the database locked; close it, then retry")
    return Unavailable(f"store: {error}; check the file, its permissions and its disk, then retry")
