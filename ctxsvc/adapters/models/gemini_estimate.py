"""Gemini's token count, estimated from o200k's.

The two vocabularies are of a size, and spend nearly the same on words. They differ in what they
join: Gemini keeps digits, punctuation and line breaks apart from what is beside them.
"""

import string

from ctxsvc.adapters.models.tokenizers import openai_encoding

_MARGIN = 1.04
_CLASSES = {b"0": string.digits, b".": string.punctuation, b" ": " \t", b"\n": "\r\n"}
# Every other byte is taken to be a letter's.
_AS_CLASSES = b"".join(
    next((mark for mark, members in _CLASSES.items() if chr(byte) in members), b"a")
    for byte in range(256)
)


class GeminiEstimate:
    exact = False

    def __init__(self) -> None:
        self._o200k = openai_encoding("o200k_base").count

    def count(self, text: str) -> int:
        shape = text.encode(errors="replace").translate(_AS_CLASSES)
        # o200k takes up to three digits at once, and has tokens such as "_name" and ":\n".
        digits = 2 * shape.count(b"000") + shape.replace(b"000", b"").count(b"00")
        joins = shape.count(b"a.a") + shape.count(b".\n")
        return round(_MARGIN * self._o200k(text)) + digits + joins
