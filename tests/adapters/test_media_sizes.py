import base64
import io
import random
import struct
import tracemalloc
import wave
import zlib
from urllib.parse import quote

import pytest

from ctxsvc.adapters.providers.media import audio_seconds, decoded_text, image_size, pdf_pages

NOISE = random.Random(3).randbytes(60_000)


def b64(content):
    return base64.b64encode(content).decode()


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def frame(marker, width, height):
    return segment(marker, struct.pack(">BHHB", 8, height, width, 3) + bytes(9))


def webp(kind, content):
    return b"RIFF\0\0\0\0WEBP" + kind + struct.pack("<I", len(content)) + content


EXIF_WITH_THUMBNAIL = segment(0xE1, b"Exif\0\0\xff\xd8" + frame(0xC0, 160, 120) + NOISE)
IMAGES = {
    "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1023, 767),
    "gif": b"GIF89a" + struct.pack("<HH", 1023, 767),
    "jpeg": b"\xff\xd8" + segment(0xC4, bytes(30)) + b"\xff\xff" + frame(0xC0, 1023, 767),
    "camera jpeg": b"\xff\xd8" + EXIF_WITH_THUMBNAIL * 4 + frame(0xC2, 1023, 767),
    "lossy webp": webp(b"VP8 ", b"\0\0\0\x9d\x01\x2a" + struct.pack("<HH", 1023, 767)),
    "lossless webp": webp(b"VP8L", b"\x2f" + struct.pack("<I", 1022 | 766 << 14 | 1 << 28)),
    "scaled webp": webp(b"VP8 ", b"\0\0\0\x9d\x01\x2a" + struct.pack("<HH", 0x43FF, 0x82FF)),
    "extended webp": webp(b"VP8X", bytes(4) + struct.pack("<HxHx", 1022, 766)),
}
ENCODINGS = {
    "standard": b64,
    "url-safe, unpadded": lambda raw: base64.urlsafe_b64encode(raw).decode().rstrip("="),
    "in lines": lambda raw: base64.encodebytes(raw).decode().replace("\n", "\r\n"),
    "data url": lambda raw: f"data:image/png;base64,{b64(raw)}",
    "escaped data url": lambda raw: f"DATA:;BASE64,{quote(b64(raw), safe='')}",
    "data url without base64": lambda raw: f"data:image/png,{quote(raw)}",
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("kind", IMAGES)
def test_an_images_size_is_read_from_its_header(kind, encoding):
    for rest in (b"", NOISE[:1000]):
        assert image_size(ENCODINGS[encoding](IMAGES[kind] + rest)) == (1023, 767)


def test_a_gif_may_be_very_wide():
    assert image_size(b64(b"GIF89a" + struct.pack("<HH", 65535, 40000))) == (65535, 40000)


@pytest.mark.parametrize(
    "content",
    [
        b'<svg width="10" height="10"/>',
        b'<?xml version="1.0"?><!DOCTYPE s [<!ENTITY a "b">]><svg width="10" height="10">&a;</svg>',
        b"P6 " + b"1" * 10**6,
        b"\xff\xd8" + b"\xff" * 10**6 + frame(0xC0, 1023, 767),
    ],
    ids=["svg", "xml", "netpbm", "endless padding"],
)
def test_drawings_and_endless_headers_have_no_size(content):
    assert image_size(b64(content)) is None


def peak_bytes(function, data):
    function(data[:100])  # Loads the library.
    tracemalloc.start()
    try:
        return function(data), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_only_the_start_of_an_image_is_decoded():
    size, peak = peak_bytes(image_size, ENCODINGS["data url"](IMAGES["png"] + NOISE * 100))
    assert size == (1023, 767)
    assert peak < 100_000


@pytest.mark.parametrize(
    "data", ["", "https://example.com/a.png", "東京", "\ud800", "data:", "===="]
)
def test_a_link_or_garbage_has_no_size_or_pages(data):
    assert image_size(data) is None
    assert pdf_pages(data) is None


def pdf(*objects):
    numbered = (b"%d 0 obj\n%b\nendobj\n" % pair for pair in enumerate(objects, 1))
    return b"%PDF-1.7\n" + b"".join(numbered) + b"%%EOF"


def object_stream(content):
    return b"<</Filter/FlateDecode/Type/ObjStm>>\nstream\r\n" + content + b"\nendstream"


PAGE = b"<< /Type /Page /Parent 1 0 R >>"
TREE = b"<</Count 3/Kids[2 0 R 3 0 R 4 0 R]/Type/Pages>>"
PACKED = pdf(PAGE, *[object_stream(zlib.compress(PAGE * 20))] * 2)


def test_pdf_pages_are_counted_and_bookmarks_are_not():
    assert pdf_pages(b64(pdf(TREE, PAGE, PAGE, PAGE, b"<</Type/Outlines/Count 90>>"))) == 3


def test_the_page_tree_speaks_for_pages_that_do_not_name_their_type():
    assert pdf_pages(b64(pdf(TREE, PAGE, b"<<>>", b"<<>>"))) == 3


def test_pages_in_compressed_object_streams_are_counted():
    assert pdf_pages(b64(PACKED)) == 41


def test_an_encrypted_pdf_is_unknown_rather_than_short():
    assert pdf_pages(b64(pdf(PAGE, object_stream(NOISE)))) is None


def test_a_stream_that_inflates_hugely_is_given_up_on():
    packer = zlib.compressobj(1)
    huge = b"".join(packer.compress(bytes(2**20)) for _ in range(200)) + packer.flush()
    pages, peak = peak_bytes(pdf_pages, b64(pdf(PAGE, object_stream(huge))))
    assert pages is None
    assert peak < 100 * 2**20


@pytest.mark.parametrize(
    "data",
    [
        b64("café au lait".encode()),
        b64("café au lait".encode("utf-8-sig")),
        b64("café au lait".encode("utf-16")),
        b64("café au lait".encode("cp1252")),
        "data:text/plain,caf%C3%A9%20au lait",
        "data:text/plain;charset=macintosh;base64," + b64("café au lait".encode("mac_roman")),
        "data:text/plain;charset=unheard-of;base64," + b64("café au lait".encode("latin-1")),
    ],
)
def test_text_is_decoded_however_it_was_saved(data):
    assert decoded_text(data) == "café au lait"


def test_a_link_is_not_text():
    assert decoded_text("https://example.com/notes.txt") is None


def wav(seconds):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((2, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(32_000 * seconds))
    return file.getvalue()


def test_a_wavs_length_comes_from_its_byte_rate():
    plain = wav(3)
    padded = plain[:12] + b"JUNK\3\0\0\0abc\0" + plain[12:]
    streamed = plain[:40] + bytes(4) + plain[44:]
    for content in (plain, padded, streamed):
        assert 3 <= audio_seconds(ENCODINGS["in lines"](content)) < 3.01


def test_other_audio_is_taken_to_be_heavily_compressed():
    assert audio_seconds(b64(b"ID3" + NOISE)) == pytest.approx(30, abs=0.01)


def test_damaged_files_never_raise():
    rng = random.Random(4)
    samples = [content[:300] for content in (*IMAGES.values(), PACKED, wav(1))]
    for _ in range(2000):
        content = bytearray(rng.choice(samples))
        content[rng.randrange(len(content))] = rng.randrange(256)
        data = rng.choice(list(ENCODINGS.values()))(bytes(content))[: rng.randrange(500)]
        assert min(image_size(data) or (1, 1)) > 0
        assert pdf_pages(data) != 0
        assert len(decoded_text(data) or "") <= len(data)
        assert audio_seconds(data) >= 0
