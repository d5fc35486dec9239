"""What an attachment's cost depends on, read from base64 or a `data:` URL. Nothing is fetched."""

import binascii
import codecs
import re
import struct
import zlib
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

_DATA_URL = re.compile(r"\s{0,64}data:([^,]{0,1024}),", re.IGNORECASE)
_CHARSET = re.compile(r'charset="?([\w-]+)')
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MOST_SEGMENTS = 4096

_PDF_PAGE = re.compile(rb"/Type\s*+/Page(?![A-Za-z0-9])")
# Bookmarks have a /Count too, but no /Kids.
_PDF_TREE_COUNT = re.compile(rb"<<(?=[^<>]*/Kids)[^<>]*?/Count\s++(\d{1,6})")
_PDF_STREAM = re.compile(rb"stream[ \t]*+(?:\r\n|\r|\n)")
_MOST_INFLATED = 32 * 2**20
_MOST_OBJECT_STREAMS = 20_000

# 16 kbit/s, the low end of compressed speech.
_LEAST_AUDIO_BYTES_A_SECOND = 2000


class _Payload:
    """The bytes that a string encodes, decoded only as far as they are read."""

    def __init__(self, data: str) -> None:
        url = _DATA_URL.match(data)
        self.media_type = url[1].lower() if url else ""
        self._data = data
        self._start = url.end() if url else 0
        self._is_url = url is not None
        self._is_base64 = url is None or self.media_type.rstrip().endswith("base64")
        self._decoded = b""
        self._characters = 0

    def size(self) -> int:
        """The number of bytes, or slightly more."""
        characters = len(self._data) - self._start - sum(map(self._data.count, "\r\n"))
        return characters * 3 // 4 if self._is_base64 else characters

    def read(self, offset: int, size: int) -> bytes:
        """Short at the end of the data. Raises `ValueError` if that is not encoded as it claims."""
        while len(self._decoded) < offset + size and self._characters < len(self._data):
            # Doubling keeps the total work linear.
            self._characters = 2 * max(self._characters, offset + size, 64)
            self._decoded = self._decode(self._start + self._characters)
        return self._decoded[offset : offset + size]

    def whole(self) -> bytes:
        return self._decode(len(self._data))

    def _decode(self, end: int) -> bytes:
        encoded = self._data[self._start : end].encode()
        cut = end < len(self._data)
        if self._is_url and b"%" in encoded:
            if cut and b"%" in encoded[-2:]:
                encoded = encoded[: encoded.rindex(b"%")]
            encoded = unquote_to_bytes(encoded)
        if not self._is_base64:
            return encoded
        encoded = encoded.translate(_STANDARD_ALPHABET, b" \t\r\n").rstrip(b"=")
        if cut or len(encoded) % 4 == 1:
            encoded = encoded[: len(encoded) // 4 * 4]
        return binascii.a2b_base64(encoded + b"=" * (-len(encoded) % 4), strict_mode=True)


def image_size(data: str) -> tuple[int, int] | None:
    """The width and height of a PNG, JPEG, GIF or WebP image. None for anything else."""
    try:
        width, height = _dimensions(_Payload(data))
    except (ValueError, struct.error):
        return None
    return (width, height) if width and height else None


def _dimensions(image: _Payload) -> tuple[int, ...]:
    head = image.read(0, 30)
    if head.startswith(b"\x89PNG\r\n\x1a\n") and head[12:16] == b"IHDR":
        return struct.unpack_from(">II", head, 16)
    if head.startswith((b"GIF87a", b"GIF89a")):
        return struct.unpack_from("<HH", head, 6)
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return _webp_dimensions(head)
    if head.startswith(b"\xff\xd8"):
        return _jpeg_dimensions(image)
    return 0, 0


def _webp_dimensions(head: bytes) -> tuple[int, ...]:
    match head[12:16]:
        case b"VP8 ":
            return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", head, 26))
        case b"VP8L":
            [bits] = struct.unpack_from("<I", head, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            sides = struct.unpack_from("3s3s", head, 24)
            return tuple(int.from_bytes(side, "little") + 1 for side in sides)
    return 0, 0


def _jpeg_dimensions(image: _Payload) -> tuple[int, ...]:
    # Segment by segment, because the EXIF segment may hold a thumbnail with a frame of its own.
    offset = 2
    for _ in range(_MOST_SEGMENTS):
        lead, marker, length, height, width = struct.unpack(">BBHxHH", image.read(offset, 9))
        if lead != 0xFF or marker in (0x00, 0xFF):
            offset += 1  # Padding between segments.
        elif marker in _JPEG_FRAMES:
            return width, height
        else:
            offset += 2 + length
    return 0, 0


def pdf_pages(data: str) -> int | None:
    """The pages in a PDF, or more: a page that was edited in place counts once for each version.

    None if it is not a PDF, or if some pages could be out of sight, as in an encrypted one.
    """
    pages = declared = 0
    try:
        payload = _Payload(data)
        if b"%PDF-" not in payload.read(0, 1024):
            return None
        for part in _pdf_parts(payload.whole()):
            pages += sum(1 for _ in _PDF_PAGE.finditer(part))
            for count in _PDF_TREE_COUNT.finditer(part):
                declared = max(declared, int(count[1]))
    except (ValueError, zlib.error):
        return None
    return max(pages, declared) or None


def _pdf_parts(pdf: bytes) -> Iterator[bytes]:
    """The file, then each of its compressed object streams, inflated."""
    yield pdf
    room = _MOST_INFLATED
    offset = 0
    for _ in range(_MOST_OBJECT_STREAMS):
        name = pdf.find(b"/ObjStm", offset)
        stream = _PDF_STREAM.search(pdf, name) if name >= 0 else None
        if stream is None:
            return
        dictionary = pdf[max(offset, pdf.rfind(b"obj", offset, name)) : stream.start()]
        offset = pdf.index(b"endstream", stream.end())
        if b"/Filter" in dictionary:
            inflated = zlib.decompressobj().decompress(pdf[stream.end() : offset], room)
            room -= len(inflated)
            if not room:
                break
            yield inflated
    raise ValueError("the object streams are too many or too large to read")


def decoded_text(data: str) -> str | None:
    """The text of a `text/*` document. None if the data is not base64 or a `data:` URL."""
    payload = _Payload(data)
    try:
        content = payload.whole()
    except ValueError:
        return None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    charset = _CHARSET.search(payload.media_type)
    try:
        return content.decode(_character_set(charset[1]) if charset else "utf-8-sig")
    except (LookupError, ValueError):
        # A character for each byte counts at least as high as the text would.
        return content.decode("latin-1")


def _character_set(name: str) -> str:
    """Python also has codecs that are not character sets, some of them quadratic."""
    codec = codecs.lookup(name).name
    odd = codec in ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
    return "utf-8-sig" if odd or codec == "utf-8" else codec


def audio_seconds(data: str) -> float:
    """The length of a WAV file, and for other audio a high estimate from its size."""
    audio = _Payload(data)
    try:
        rate = _wav_byte_rate(audio)
    except (ValueError, struct.error):
        rate = 0
    # By size even for WAV: a recorder that streams cannot fill in the header's length.
    return audio.size() / (rate or _LEAST_AUDIO_BYTES_A_SECOND)


def _wav_byte_rate(audio: _Payload) -> int:
    if audio.read(0, 4) != b"RIFF" or audio.read(8, 4) != b"WAVE":
        return 0
    offset = 12
    for _ in range(_MOST_SEGMENTS):
        name, length, rate = struct.unpack("<4sI8xI", audio.read(offset, 20))
        if name == b"fmt ":
            return int(rate)
        offset += 8 + length + length % 2
    return 0
