"""What an attachment's cost depends on, read from base64 or a `data:` URL. Nothing is fetched."""

import binascii
import codecs
import io
import math
import re
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO, cast
from urllib.parse import unquote_to_bytes

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.inline import leave_loop, spend

if TYPE_CHECKING:
    from tinytag import TinyTag

_DATA_URL = re.compile(r"\s{0,64}data:([^,]{0,1024}),", re.IGNORECASE)
_CHARSET = re.compile(r'charset="?([\w-]+)')
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")

# Headers take far fewer. It stops a library that searches damaged data a byte at a time.
_MOST_READS = 8192
_READ_COST = 256  # as much work as reading this many bytes of text

# imagesize also reads drawings, which have no pixel size, and formats that no provider takes.
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG.{20})|(?P<gif>GIF8.{6})|RIFF.{4}WEBP.{9}|\xff\xd8", re.DOTALL
)

_PDF_PAGE = re.compile(rb"/Type\s*+/Page(?![A-Za-z0-9])")
# Bookmarks have a /Count too, but no /Kids.
_PDF_TREE_COUNT = re.compile(rb"<<(?=[^<>]*/Kids)[^<>]*?/Count\s++(\d{1,6})")
_PDF_STREAM = re.compile(rb"stream[ \t]*+(?:\r\n|\r|\n)")
_MOST_INFLATED = 32 * 2**20
_MOST_INFLATION = 100  # times the whole file's size
_SCANNED_AT_ONCE = 2**16
_MOST_OBJECT_STREAMS = 20_000

# 16 kbit/s is the low end of compressed speech, and poor video takes four times that.
_POOR_AUDIO_BYTES_A_SECOND = 2000
_POOR_VIDEO_BYTES_A_SECOND = 8000
# From packed silence to raw video. A length that implies anything else is a damaged header's.
_POSSIBLE_BYTES_A_SECOND = 16, 2**27
_HEADER_BYTES = 2**16
_AAC_FRAME = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")
_OGG_PAGE = b"OggS\0"
_LONGEST_OGG_PAGE = 2**16


class _Payload(io.RawIOBase):
    """The bytes that a string encodes, as a file that decodes only what is read.

    Reading raises `ValueError` if they are not encoded as they claim, or are read too many times.
    """

    def __init__(self, data: str) -> None:
        url = _DATA_URL.match(data)
        self.media_type = url[1].lower() if url else ""
        self._is_base64 = url is None or self.media_type.rstrip().endswith("base64")
        self._text, self._start = data, url.end() if url else 0
        # Escapes and line breaks have to go before a byte's place can be worked out.
        if not self._is_base64 or data.endswith("===") or any(c in data for c in "% \t\r\n"):
            plain = data[self._start :].encode(errors="surrogatepass")
            plain = unquote_to_bytes(plain) if url else plain
            if self._is_base64:
                plain = plain.translate(None, b" \t\r\n").rstrip(b"=")
            self._text, self._start = plain.decode("latin-1"), 0
        self.size = len(self._text) - self._start
        if self._is_base64:
            self.size = (self.size - self._text.endswith("=") - self._text.endswith("==")) * 3 // 4
        self._origin = self._position = 0
        self._reads_left, self._bytes_left = _MOST_READS, 8 * self.size + 1024

    def skip(self, count: int) -> None:
        """Makes the file begin that much later."""
        count = min(count, self.size)
        self._origin += count
        self.size -= count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = (0, self._position, self.size)[whence] + offset
        if position < 0:
            raise OSError("the position is before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        content = self.at(self._position, self.size if size < 0 else size)
        self._position += len(content)
        return content

    def at(self, offset: int, size: int) -> bytes:
        size = max(0, min(size, self.size - offset))
        spend(_READ_COST)
        self._reads_left -= 1
        self._bytes_left -= size + 1
        if self._reads_left < 0 or self._bytes_left < 0:
            raise ValueError("the data was read too many times")
        if not size:
            return b""
        offset += self._origin
        if not self._is_base64:
            return self._text[offset : offset + size].encode("latin-1")
        groups, lead = divmod(offset, 3)
        first = self._start + 4 * groups
        encoded = self._text[first : first + (4 * (lead + size) + 2) // 3].encode()
        padded = encoded.translate(_STANDARD_ALPHABET) + b"=" * (-len(encoded) % 4)
        return binascii.a2b_base64(padded, strict_mode=True)[lead:]


def image_size(data: str) -> tuple[int, int] | None:
    """The width and height of a PNG, JPEG, GIF or WebP image. None for anything else."""
    import imagesize

    image = _Payload(data)
    try:
        head = image.at(0, 30)
    except ValueError:
        return None
    if not (kind := _IMAGE.match(head)):
        return None
    # imagesize asks for two bytes of a PNG that come after its size.
    file = io.BytesIO(head + bytes(2)) if kind["png"] else image
    width, height = imagesize.get(file, exif_rotation=False)
    if kind["gif"]:  # which it reads as signed
        width, height = width & 0xFFFF, height & 0xFFFF
    elif head.startswith(b"WEBPVP8 ", 8) and width > 0:  # whose top bits are a hint to scale
        width, height = width & 0x3FFF, height & 0x3FFF
    return (width, height) if width > 0 and height > 0 else None


def pdf_pages(data: str) -> int | None:
    """The pages in a PDF, or more: a page that was edited in place counts once for each version.

    None if it is not a PDF, or if some pages could be out of sight, as in an encrypted one.
    """
    pages = declared = 0
    try:
        payload = _Payload(data)
        if b"%PDF-" not in payload.at(0, 1024):
            return None
        for part in _in_pieces(_pdf_parts(payload.read())):
            pages += sum(1 for _ in _PDF_PAGE.finditer(part))
            for count in _PDF_TREE_COUNT.finditer(part):
                declared = max(declared, int(count[1]))
    except (ValueError, zlib.error):
        return None
    return max(pages, declared) or None


def _in_pieces(parts: Iterator[bytes]) -> Iterator[bytes]:
    """Cut where a dictionary opens, since no other thread runs while a pattern searches."""
    for part in parts:
        start = 0
        while (end := part.find(b"<<", start + _SCANNED_AT_ONCE)) >= 0:
            checkpoint()
            yield part[start:end]
            start = end
        yield part[start:]


def _pdf_parts(pdf: bytes) -> Iterator[bytes]:
    """The file, then each of its compressed object streams, inflated."""
    yield pdf
    room = min(_MOST_INFLATED, 2**20 + _MOST_INFLATION * len(pdf))
    offset = 0
    for _ in range(_MOST_OBJECT_STREAMS):
        name = pdf.find(b"/ObjStm", offset)
        stream = _PDF_STREAM.search(pdf, name) if name >= 0 else None
        if stream is None:
            return
        dictionary = pdf[max(offset, pdf.rfind(b"obj", offset, name)) : stream.start()]
        offset = pdf.index(b"endstream", stream.end())
        if b"/Filter" in dictionary:
            leave_loop()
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
        content = payload.read()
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
    """The length of a recording, or a high estimate from its size if that cannot be told."""
    return _seconds(_Payload(data), _POOR_AUDIO_BYTES_A_SECOND)


def video_seconds(data: str) -> float:
    """The length of a video, or a high estimate from its size if that cannot be told."""
    return _seconds(_Payload(data), _POOR_VIDEO_BYTES_A_SECOND)


def _seconds(recording: _Payload, poor_bytes_a_second: int) -> float:
    from tinytag import TinyTagException

    size = recording.size
    try:
        seconds = _told_seconds(recording)
    except (TinyTagException, ValueError):
        seconds = 0
    least, most = _POSSIBLE_BYTES_A_SECOND
    return seconds if least * seconds <= size <= most * seconds else size / poor_bytes_a_second


def _told_seconds(recording: _Payload) -> float:
    """Zero where tinytag cannot tell, or is known to tell too little."""
    _skip_id3_tags(recording)
    head = recording.at(0, 64)
    if _AAC_FRAME.match(head):
        return 0  # It would be taken for MP3.
    if head.startswith(b"ftyp", 4) and b"mvex" in recording.at(0, _HEADER_BYTES):
        return 0  # The header of a fragmented MP4 covers the first fragment at most.
    if head.startswith((b"RIFF", b"FORM")):
        # By size, since a recorder that streams cannot fill in the length of a WAV or AIFF.
        tag = _tag(io.BytesIO(recording.at(0, _HEADER_BYTES)))
        sampled = (tag.samplerate or 0) * (tag.channels or 0) * (tag.bitdepth or 0)
        rates = [rate for rate in (sampled, 1000 * (tag.bitrate or 0)) if rate > 0]
        return 8 * recording.size / min(rates) if rates else 0
    tag = _tag(_ogg_ends(recording) if head.startswith(_OGG_PAGE) else recording)
    seconds = tag.duration or 0
    if tag.mime_type == "audio/mpeg" and tag.bitrate:
        # MP3 files are often cut or joined with the first header left as it was.
        by_size = 8 * recording.size / (1000 * tag.bitrate)
        seconds = seconds if math.isclose(seconds, by_size, rel_tol=0.02, abs_tol=0.5) else by_size
        return math.floor(seconds * 10) / 10  # Encoders add up to a tenth of a second of silence.
    return seconds


def _tag(file: io.IOBase) -> "TinyTag":
    from tinytag import TinyTag

    return TinyTag.get(file_obj=cast(BinaryIO, file), tags=False)


def _skip_id3_tags(recording: _Payload) -> None:
    """They can hold a cover picture that is larger than the sound."""
    while (header := recording.at(0, 10)).startswith(b"ID3"):
        recording.skip(10 + sum(byte << 7 * place for place, byte in enumerate(header[:5:-1])))
    start = recording.at(0, 4096)
    if (sound := start.lstrip(b"\0")).startswith(b"\xff"):
        recording.skip(len(start) - len(sound))


def _ogg_ends(recording: _Payload) -> io.BytesIO:
    """The first page and the last two, which tell the length. tinytag would read every page."""
    first = recording.at(0, 512).split(_OGG_PAGE)[1]
    tail = recording.at(max(1, recording.size - 2 * _LONGEST_OGG_PAGE), recording.size)
    return io.BytesIO(_OGG_PAGE.join([b"", first, *tail.split(_OGG_PAGE)[1:][-2:]]))
