"""Files from real encoders, whole and damaged. Every recording is three seconds long."""

import random
import struct
from pathlib import Path

import pytest

import ctxsvc
from ctxsvc.adapters.providers.media import audio_seconds, image_size, video_seconds
from tests.adapters.test_media_sizes import ENCODINGS, NOISE, b64, peak_bytes

FILES = {path.name: path.read_bytes() for path in (Path(__file__).parent / "media").glob("*.*")}
SOUNDS = ["constant.mp3", "variable.mp3", *(name for name in FILES if name.startswith("sound."))]
# A frame of silence: 24 ms at 48 kHz and 64 kbit/s.
MP3_FRAME = b"\xff\xfb\x54\xc0".ljust(192, b"\0")


def id3(size):
    return b"ID3\4\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + NOISE[:size]


def tokens(content, mime_type):
    part = {"inline_data": {"mime_type": mime_type, "data": b64(content)}}
    return ctxsvc.count_tokens([{"role": "user", "parts": [part]}], model="gemini-2.5-flash").tokens


@pytest.mark.parametrize("kind", ["png", "jpg", "gif", "webp"])
def test_an_encoders_image_is_measured(kind):
    assert image_size(b64(FILES[f"card.{kind}"])) == (34, 18)


@pytest.mark.parametrize("name", sorted(SOUNDS))
def test_a_sounds_length_is_read(name):
    for encode in ENCODINGS.values():
        assert audio_seconds(encode(FILES[name])) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("name", ["streamed.wav", "streamed.aiff"])
def test_a_streamed_sound_is_measured_by_its_samples(name):
    assert 3 <= audio_seconds(b64(FILES[name])) < 3.2


def test_recordings_are_priced_by_their_length():
    around = tokens(b"0", "audio/mp3") - 1
    assert tokens(MP3_FRAME * 2500, "audio/mp3") - around == 1920
    assert tokens(FILES["variable.mp3"], "audio/mp3") - around == 3 * 32
    assert tokens(FILES["video.mp4"], "video/mp4") - around == 3 * 300
    assert tokens(FILES["video.mov"], "video/quicktime") - around == 3 * 300


def test_a_cover_picture_adds_nothing():
    for tags in (id3(50_000), id3(50_000) + id3(300), id3(300) + bytes(500)):
        assert audio_seconds(b64(tags + MP3_FRAME * 2500)) == 60


def test_an_mp3_that_was_joined_or_cut_is_not_taken_at_its_headers_word():
    whole = FILES["constant.mp3"]
    assert 30 <= audio_seconds(b64(whole * 10)) < 34
    assert 1 < audio_seconds(b64(whole[: len(whole) // 2])) < 2


def with_length(mp4, seconds):
    at = mp4.index(b"mvhd") + 16
    return mp4[:at] + struct.pack(">II", 10**6, round(seconds * 10**6)) + mp4[at + 8 :]


UNTOLD = {
    "raw AAC": FILES["raw.aac"] + MP3_FRAME * 9,
    "fragmented": FILES["fragmented.m4a"],
    "joined Ogg": FILES["sound.opus"] + FILES["other.opus"],
    "WebM": FILES["video.webm"],
    "too long": with_length(FILES["video.mp4"], 4000),
    "too short": with_length(FILES["video.mp4"], 1e-6),
    "no frames": b"\xff" * 300_000,
    "endless tags": id3(0) * 30_000,
    "endless headers": b"\0\0\0\x08ftyp\0\0\0\0moov"
    + b"".join(struct.pack(">I4s12xII", 28, b"mvhd", 1, n) for n in range(1, 50_000)),
}


@pytest.mark.parametrize("kind", UNTOLD)
def test_a_length_that_cannot_be_trusted_is_estimated_from_the_size(kind):
    content = UNTOLD[kind]
    assert audio_seconds(b64(content)) == len(content) / 2000
    assert video_seconds(b64(content)) == len(content) / 8000


def test_only_the_headers_of_a_recording_are_decoded():
    mp4, ogg = FILES["video.mp4"], FILES["sound.opus"]
    index, last_page = mp4.index(b"moov") - 4, ogg.rindex(b"OggS")
    filler = struct.pack(">I4s", 6_000_008, b"free") + NOISE * 100
    for content, seconds in [
        (MP3_FRAME * 25_000, 600),
        (mp4[:index] + filler + mp4[index:], 3),
        (ogg[:last_page] + ogg[ogg.index(b"OggS", 1) : last_page] * 8000 + ogg[last_page:], 3),
    ]:
        found, peak = peak_bytes(audio_seconds, b64(content))
        assert found == pytest.approx(seconds)
        assert peak < 1_000_000


def test_damaged_recordings_get_a_length_that_their_size_allows():
    rng = random.Random(5)
    for name in sorted(FILES) * 150:
        content = bytearray(FILES[name])
        for _ in range(rng.randrange(4)):
            at = rng.randrange(rng.choice([60, len(content)]))
            content[at : at + 4] = rng.choice([bytes(4), b"\xff" * 4, rng.randbytes(4)])
        data = b64(content)[: rng.choice([None, rng.randrange(len(content))])]
        assert 0 <= audio_seconds(data) <= len(data) / 16
        assert min(image_size(data) or (1, 1)) > 0
