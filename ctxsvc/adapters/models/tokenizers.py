"""Token counts: exact where the vocabulary is public, and an estimate that errs high elsewhere."""

import functools
import math
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import toktok  # type: ignore[import-untyped]

from ctxsvc._core.estimate import UNIT, Weights
from ctxsvc.base.locks import fork_safe_lock
from ctxsvc.errors import InvalidArgument, invalid

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

ENCODINGS = ("o200k_base", "cl100k_base", "o200k_harmony")
QWEN = "qwen3.5"
# Claude's vocabularies, each named for the first model that had it.
FITTED = ("claude-3", "claude-4.7")

# toktok's single count is the cheaper call but holds the GIL; its batch count lets go of it.
_LONG_TEXT = 16_384
# A count holds every token, so a huge text is counted in slices. No token spans a seam.
_SLICE, _SEAM_REACH = 2**18, 4096
_SEAM = re.compile(r'[^\W_](?=[ \n,:"\u3002\uff0c])')
_LONGEST_SLICE = 2**21  # one with no seam ends here, which may add a token
_LONGEST_TOKEN = 16
_CAPITALS = bytes(range(ord("A"), ord("Z") + 1))
_LOADING = fork_safe_lock()

_GEMINI_MARGIN = 1.04
_CLASSES = {b"0": string.digits, b".": string.punctuation, b" ": " \t", b"\n": "\r\n"}
# Every other byte is taken to be a letter's.
_AS_CLASSES = b"".join(
    next((mark for mark, members in _CLASSES.items() if chr(byte) in members), b"a")
    for byte in range(256)
)


class Tokenizer(Protocol):
    @property
    def exact(self) -> bool:
        """False for an estimate."""
        ...

    def count(self, text: str) -> int:
        """Never raises. A string that spells a special token counts as ordinary text."""
        ...


def well_formed(text: str) -> str:
    """The text as a JSON reader sees it: surrogate pairs joined, lone halves replaced."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def fitting_prefix(text: str, max_tokens: int, tokenizer: Tokenizer, *, start: int = 0) -> str:
    """The text from `start`, as far as `max_tokens` reach, ending at a break where one is near.

    It holds at least one character, so that a caller who cuts again and again gets to the end.
    """
    # Hardly any text has longer tokens, and the bound keeps repeated cutting linear.
    head = text[start : start + 16 * max_tokens]
    end = len(head)
    while end > 1:
        if start + end < len(text):
            breaks = (head.rfind(mark, end * 3 // 4, end) for mark in ("\n\n", "\n", " "))
            end = next((place for place in breaks if place > 0), end)
        tokens = tokenizer.count(head[:end])
        if tokens <= max_tokens:
            break
        end = end * max_tokens // tokens
    return head[: max(end, 1)]


class _Vocabulary(Protocol):
    def count(self, text: str, /) -> int: ...
    def count_batch(self, texts: list[str], threads: int, special: bool, /) -> list[int]: ...


def _slices(text: str) -> Iterator[str]:
    start = 0
    for near in range(_SLICE, len(text), _SLICE):
        if seam := _SEAM.search(text, near, near + _SEAM_REACH):
            yield text[start : seam.end()]
            start = seam.end()
        elif near - start >= _LONGEST_SLICE:
            yield text[start:near]
            start = near
    yield text[start:]


class _BundledEncoding:
    exact = True

    def __init__(self, name: str) -> None:
        self._name = name
        self._vocabulary: _Vocabulary | None = None

    def count(self, text: str) -> int:
        vocabulary = self._vocabulary or self._load()
        try:
            if len(text) < _LONG_TEXT:
                # Given the text itself, it would leave it holding its UTF-8 as well.
                return vocabulary.count(text if text.isascii() else "".join((text, "")))
            return sum(vocabulary.count_batch([each], 1, False)[0] for each in _slices(text))
        except UnicodeEncodeError:
            return self.count(well_formed(text))

    def _load(self) -> _Vocabulary:
        # toktok keeps what it has loaded, but two threads could both miss its cache.
        with _LOADING:
            vocabulary: _Vocabulary = toktok._encoding(self._name)
        self._vocabulary = vocabulary
        return vocabulary


@functools.cache
def openai_encoding(name: str) -> Tokenizer:
    """One of `ENCODINGS`. Its vocabulary is loaded by the first count."""
    if name not in ENCODINGS:
        raise invalid("tokenizer", f"is not a known encoding; give one of {', '.join(ENCODINGS)}")
    # Harmony adds only special tokens, and those count as ordinary text.
    return _BundledEncoding("o200k_base" if name == "o200k_harmony" else name)


class _QwenEncoding(_BundledEncoding):
    def count(self, text: str) -> int:
        return super().count(unicodedata.normalize("NFC", text))


@functools.cache
def qwen_encoding() -> Tokenizer:
    return _QwenEncoding(QWEN)


class Estimate:
    """A multiple of the higher of the o200k and cl100k counts.

    Those two spend a token on up to three digits. `single_digits` adds the difference for a
    tokenizer that spends one on each. `capitals` is added for each capital letter, for one that
    has fewer words in capitals.
    """

    exact = False

    def __init__(self, factor: float, *, single_digits: bool = False, capitals: float = 0) -> None:
        self._capitals = capitals
        self._factor = factor
        self._single_digits = single_digits
        self._o200k = openai_encoding("o200k_base").count
        self._cl100k = openai_encoding("cl100k_base").count

    def count(self, text: str) -> int:
        tokens = math.ceil(self._factor * max(self._o200k(text), self._cl100k(text)))
        if self._single_digits:
            tokens += 2 * _count_of(b"0123456789", text) // 3
        if self._capitals:
            tokens += int(self._capitals * _count_of(_CAPITALS, text))
        return tokens


def _count_of(characters: bytes, text: str) -> int:
    count = 0
    for each in _slices(text):
        plain = each.encode("ascii", "ignore")
        count += len(plain) - len(plain.translate(None, characters))
    return count


class _FittedEstimate:
    exact = False

    def __init__(self, name: str) -> None:
        with (resources.files(__package__) / f"{name}.npz").open("rb") as file:
            self._total = Weights(np.load(file)["weights"]).total

    def count(self, text: str) -> int:
        if not text:
            return 0
        # Some weights are negative, so a pattern repeated for long could add up to nothing.
        return max((self._total(text) + UNIT // 2) // UNIT, 1 + len(text) // _LONGEST_TOKEN)


@functools.cache
def fitted_estimate(name: str) -> Tokenizer:
    """One of `FITTED`: a sum of weights for the text's characters, with no vocabulary to load.

    `benchmarks/fit_estimates.py` fitted them to ctok's counts, and the margin is in them.
    """
    return _FittedEstimate(name)


class GeminiEstimate:
    """Gemini's token count, estimated from o200k's.

    The two vocabularies are of a size, and spend nearly the same on words. They differ in what they
    join: Gemini keeps digits, punctuation and line breaks apart from what is beside them.
    """

    exact = False

    def __init__(self) -> None:
        self._o200k = openai_encoding("o200k_base").count

    def count(self, text: str) -> int:
        tokens = round(_GEMINI_MARGIN * self._o200k(text))
        for each in _slices(text):
            shape = each.encode(errors="replace").translate(_AS_CLASSES)
            # o200k takes up to three digits at once, and has tokens such as "_name" and ":\n".
            tokens += 2 * shape.count(b"000") + shape.replace(b"000", b"").count(b"00")
            tokens += shape.count(b"a.a") + shape.count(b".\n")
        return tokens


class Highest:
    """The highest count of several tokenizers."""

    exact = False

    def __init__(self, tokenizers: Iterable[Tokenizer]) -> None:
        self._counts = [tokenizer.count for tokenizer in tokenizers]

    def count(self, text: str) -> int:
        return max([count(text) for count in self._counts])


class TokenizerFile:
    """A Hugging Face `tokenizer.json`, read at once so that a wrong path is found early."""

    exact = True

    def __init__(self, path: Path) -> None:
        self._encode = read_tokenizer(path).encode

    def count(self, text: str) -> int:
        encode = functools.partial(
            self._encode, add_special_tokens=False, encode_special_tokens=True
        )
        return sum(len(encode(well_formed(each))) for each in _slices(text))


def read_tokenizer(path: Path) -> "CompiledTokenizer":
    """The file's tokenizer, without the truncation and padding that it was saved with."""
    if not path.is_file():
        raise InvalidArgument(f"{path} is not a file; give the path of a tokenizer.json")
    try:
        from tokenizers import CompiledTokenizer, Tokenizer
    except ImportError:
        raise InvalidArgument(
            f"reading {path} needs the tokenizers package, 1.0 or later; "
            "run pip install 'ctxsvc[embeddings]'"
        ) from None
    try:
        tokenizer = Tokenizer.from_file(str(path))
        tokenizer.truncation = tokenizer.padding = None
        compiled: CompiledTokenizer = tokenizer.compile()
    except Exception as error:  # The package documents no narrower class.
        raise InvalidArgument(
            f"{path} cannot be read ({error}); give a Hugging Face tokenizer.json"
        ) from None
    return compiled
