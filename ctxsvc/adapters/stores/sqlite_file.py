"""Opens the SQLite file, brings its schema up to date, and words its failures."""

import errno
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ctxsvc.adapters.stores.tables import newer_format
from ctxsvc.errors import Error, StoreFull, StoreUnusable, Unavailable

APPLICATION_ID = int.from_bytes(b"ctxs")
BUSY_SECONDS = 5.0

# Before format 3, only a session's own notes said that it might have something to learn.
FIND_BACKLOGS = """
    INSERT OR IGNORE INTO backlogs SELECT id, 0, 0, 0, x'' FROM things CROSS JOIN items
    ON thing = id AND key = '' WHERE kind = 'session' AND instr(body, '"learn_into":')
"""

# The schema's version is the number of these that have run. Add to the list; never edit it.
# Every table has row ids: without them, a search reads the whole of each large row that it passes.
MIGRATIONS = [
    """
    CREATE TABLE things (
        tenant TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        id INTEGER PRIMARY KEY AUTOINCREMENT,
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
    CREATE INDEX things_deleted ON things (updated_at) WHERE first_revision = 0;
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
        request_id TEXT,
        digest INTEGER NOT NULL,
        result BLOB NOT NULL,
        keys TEXT NOT NULL,
        PRIMARY KEY (thing, revision)
    );
    CREATE UNIQUE INDEX changes_by_request ON changes (thing, request_id)
        WHERE request_id IS NOT NULL;
    CREATE INDEX changes_by_age ON changes (at);
    """,
    """
    CREATE TABLE vectors (
        thing INTEGER NOT NULL,
        model TEXT NOT NULL,
        key TEXT NOT NULL,
        checksum INTEGER NOT NULL,
        body BLOB NOT NULL,
        PRIMARY KEY (thing, key, model)
    );
    CREATE TABLE erasures (number INTEGER PRIMARY KEY AUTOINCREMENT);
    """,
    f"""
    CREATE TABLE erased_prefixes (digest INTEGER PRIMARY KEY, at REAL NOT NULL);
    CREATE TABLE backlogs (
        thing INTEGER PRIMARY KEY,
        unread INTEGER NOT NULL,
        set_aside INTEGER NOT NULL,
        due_at REAL NOT NULL,
        trouble BLOB NOT NULL
    );
    CREATE INDEX backlogs_by_time ON backlogs (due_at);
    {FIND_BACKLOGS};
    DROP INDEX things_by_expiry;
    CREATE INDEX things_by_expiry ON things (expires_at)
        WHERE expires_at IS NOT NULL AND first_revision > 0;
    DROP INDEX things_deleted;
    CREATE INDEX things_deleted ON things (updated_at)
        WHERE first_revision = 0 AND expires_at IS NULL;
    """,
]


def connect(path: Path, *, waits: bool = True, mode: str = "rw") -> sqlite3.Connection:
    """Never creates the file, so one that was deleted is not silently replaced."""
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    timeout = BUSY_SECONDS if waits else 0
    return sqlite3.connect(
        uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True
    )


def connect_to_look(path: Path) -> sqlite3.Connection:
    """Leaves no trace. A writer would fold a log into the file, and a reader would leave one."""
    return connect(path, mode="ro" if Path(f"{path.resolve()}-wal").exists() else "rw")


def create_private(path: Path) -> None:
    """SQLite gives its journal the permissions of the file."""
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def make_folder(folder: Path) -> None:
    with suppress(FileExistsError):  # if it is a file, making the store in it says so
        folder.mkdir(mode=0o700, parents=True)


def open_for_writing(path: Path) -> sqlite3.Connection:
    make_folder(path.parent)
    with suppress(FileExistsError):
        create_private(path.resolve())
    if not path.is_file():
        raise StoreUnusable(f"store: {path} is not a file; name a file, such as ctxsvc.db")
    with closing(connect_to_look(path)) as database:
        version = schema_version(database, path)
    if not version:
        with suppress(PermissionError):  # an empty file that someone else made for us
            path.chmod(0o600)
    database = connect(path)
    try:
        _use_wal(database)
        make_durable(database)
        database.execute("PRAGMA secure_delete = ON")
        database.execute("PRAGMA temp_store = MEMORY")
        # A group of 64 dirties some 200 pages, mostly the same ones as the group before.
        database.execute("PRAGMA wal_autocheckpoint = 4000")
        database.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        if version < len(MIGRATIONS):
            database.execute("BEGIN IMMEDIATE")
            migrate(database, path)
            database.execute("COMMIT")
    except BaseException:
        database.close()
        raise
    return database


def make_durable(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA synchronous = FULL")
    database.execute("PRAGMA fullfsync = ON")  # macOS needs it for FULL to mean anything


def schema_version(database: sqlite3.Connection, path: Path) -> int:
    """Refuses a file that is not ours, or is newer than this release. An empty one is at 0."""
    application, version, tables = database.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreUnusable(f"store: {path} is another program's database; choose another file")
    if version > len(MIGRATIONS):
        raise newer_format(str(path), version, len(MIGRATIONS))
    return int(version)


def _use_wal(database: sqlite3.Connection) -> None:
    # Changing the journal mode ignores the busy timeout, and workers start together.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def migrate(database: sqlite3.Connection, path: Path) -> None:
    """Runs inside the caller's transaction, which `executescript` would commit."""
    for migration in MIGRATIONS[schema_version(database, path) :]:
        statement = ""
        for part in migration.split(";"):
            statement += f"{part};"
            if sqlite3.complete_statement(statement):
                database.execute(statement)
                statement = ""
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def code_of(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def is_busy(error: Exception) -> bool:
    return code_of(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


# A damaged row shows as a ValueError or a TypeError, when it is decoded.
FAILURES = sqlite3.Error, OSError, ValueError, TypeError


@contextmanager
def wording(path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except FAILURES as error:
        raise worded(error, path) from None


def worded(error: Exception, path: Path) -> Error:
    """Leaves out SQLite's own text, which can quote a row."""
    code = code_of(error)
    if code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT):
        return StoreFull(f"store: the disk of {path} is full; free some space, then retry")
    if is_busy(error):
        return Unavailable(f"store: another program has {path} locked; close it, then retry")
    if isinstance(error, OSError):
        return Unavailable(f"store: cannot use {path} ({error.strerror}); check it and its folder")
    if code == sqlite3.SQLITE_NOTADB:
        return StoreUnusable(
            f"store: {path} is damaged, or is not a database; check the name, or restore a backup"
        )
    if code in (0, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
        return StoreUnusable(f"store: {path} is damaged; restore a backup")
    name = getattr(error, "sqlite_errorname", "")
    return Unavailable(
        f"store: cannot use {path} ({name}); check its permissions, and that its disk has room"
    )
