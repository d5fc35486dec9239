from typing import final

def selection_bytes(
    kept: list[int],
    sources: list[int],
    tokens: int,
    estimated: bool,
    strategy: str,
    format: int,
    unchanged_prefix: int,
    marks: bytearray,
) -> bytes: ...
def as_field(number: int, message: bytes) -> bytes: ...
def request_bytes(
    messages_json: bytes | None, format: int, settings: bytes, query: str | None, explain: bool
) -> bytes: ...

@final
class UsualRequest:
    messages_json: bytes
    format: int
    settings: bytes
    query: str
    explain: bool
    changes_only: bool

@final
class UsualReply:
    sources: list[int]
    kept: list[int]
    tokens: int
    estimated: bool
    strategy: str
    format: int
    unchanged_prefix: int

def usual_request(data: bytes) -> UsualRequest | None: ...
def usual_reply(data: bytes) -> UsualReply | None: ...
