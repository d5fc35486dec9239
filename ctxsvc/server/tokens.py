"""Bearer tokens. The file holds only their hashes, so it cannot be used to call the server."""

import hashlib
import json
import os
import re
import secrets
from pathlib import Path
from typing import NamedTuple

from ctxsvc.adapters.files.text import encoding_of
from ctxsvc.adapters.files.toml_values import read_toml
from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument, Unauthenticated, invalid


class Grant(NamedTuple):
    tenant: str
    can_write: bool


OPEN_ACCESS = Grant("default", can_write=True)


def _digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _grant(tenant: object, access: object) -> Grant:
    if access not in ("read", "write"):
        raise invalid("access", "is missing or unknown; give read or write")
    return Grant(checks.name("tenant", tenant), access == "write")


class Tokens:
    def __init__(self, file: Path, encoding: str | None = None) -> None:
        self._grants: dict[str, Grant] = {}
        rows = read_toml(file, encoding).get("token")
        if not rows or not isinstance(rows, list):
            raise invalid("tokens", f"{file} has no [[token]]; add one with ctxsvc token")
        for number, row in enumerate(rows, 1):
            try:
                digest = row.get("sha256") if isinstance(row, dict) else None
                if not (isinstance(digest, str) and re.fullmatch("[0-9a-fA-F]{64}", digest)):
                    raise invalid("sha256", "is not a hash; make the row with ctxsvc token")
                self._grants[digest.lower()] = _grant(row.get("tenant"), row.get("access"))
            except InvalidArgument as error:
                raise invalid("tokens", f"{file}, [[token]] {number}: {error}") from None

    def grant(self, authorization: str) -> Grant:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "bearer" and (grant := self._grants.get(_digest(token.strip()))):
            return grant
        raise Unauthenticated("the token is missing or unknown; send authorization: Bearer TOKEN")


def add_token(file: Path, tenant: str, access: str, encoding: str | None = None) -> str:
    """Makes a token and adds its hash to the file. The token itself is kept nowhere."""
    _grant(tenant, access)
    token = f"ctx_{secrets.token_urlsafe(32)}"
    quoted = json.dumps(tenant, ensure_ascii=False).replace("\x7f", "\\u007f")
    row = f'\n[[token]]\ntenant = {quoted}\naccess = "{access}"\nsha256 = "{_digest(token)}"\n'
    saved_as = encoding_of(file, encoding) if os.path.isfile(file) else "utf-8"
    if saved_as != "utf-8" and row.encode(saved_as, "replace") != row.encode():
        raise invalid("tokens", f"{file} is in {saved_as}, and rows are UTF-8; save it as UTF-8")
    try:
        with open(os.open(file, os.O_CREAT | os.O_APPEND | os.O_WRONLY, 0o600), "wb") as tokens:
            tokens.write(row.encode())
    except OSError as error:
        raise invalid("tokens", f"cannot write {file} ({error.strerror}); check the path") from None
    return token
