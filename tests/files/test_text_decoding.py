import gzip
import io
import os
import random
import threading

import pytest

from ctxsvc.adapters.files.text import BLOCK_BYTES, read_lines, read_text
from ctxsvc.errors import InvalidArgument


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["id,café 🙂\nb\n", "Привет мир\n", "一つの文章です。\n", "[]"])
def test_unicode_encodings(saved, text, encoding, bom):
    assert read_text(saved((bom + text).encode(encoding))) == text


def test_windows_1252_even_where_two_bytes_pass_for_utf8(saved):
    text = "„groß“ für 5 €"
    assert read_text(saved(text.encode("cp1252"))) == text


@pytest.mark.parametrize(
    "text",
    [
        "Größe: äöüß ÄÖÜ",
        "«\xa0Été\xa0» à l’œuvre, créée…",
        "¿Él? ¡Ñandú! 1º, 2ª",
        "informações—é",
        "Þýðing, jäääär, hääyö",
        "Nescafé®™ ±½° 5 µm² €£¥ ••• ———",
        "àáâãäåæçèé",
        "Škoda, Žižek",
        "é",
    ],
)
def test_western_text_is_windows_1252(saved, text):
    assert read_text(saved(text.encode("cp1252"))) == text


@pytest.mark.parametrize("lines_before", [0, BLOCK_BYTES // 4])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "# 退款政策\n退款需要三天。"),
        ("gbk", "id,text\na,张三\n"),
        ("big5", "退款政策：退款需要三天。"),
        ("shift_jis", "# 返金\n返金には三日かかります。"),
        ("shift_jis", "id,text\na,メモリ\n"),
        ("euc_kr", "환불 정책"),
        ("cp1251", "# Возврат\nВозврат денег."),
        ("koi8_r", "Use the word привет."),
        ("cp1253", "Επιστροφή χρημάτων"),
        ("cp1250", "Zwrot pieniędzy może zająć trzy dni, jeśli płatność była kartą."),
        ("mac_roman", "Zurück zum Menü für Geräte"),
    ],
)
def test_other_encodings_are_refused_with_the_mend(saved, encoding, text, lines_before):
    with pytest.raises(InvalidArgument, match=r"file\.txt: .*another encoding.*save it as UTF-8"):
        read_text(saved(b"a,b\n" * lines_before + text.encode(encoding)))


def test_a_stray_byte_does_not_garble_utf8(saved):
    assert read_text(saved("naïve 日本 caf".encode() + b"\xe9\x81")) == "naïve 日本 café\x81"


def test_only_line_ends_become_newlines(saved):
    path = saved("a\r\nb\rc\nd\u2028e\x0cf")
    assert list(read_lines(path)) == ["a\n", "b\n", "c\n", "d\u2028e\x0cf"]


@pytest.mark.parametrize(("split", "read"), [("\r\n", "\n"), ("é", "é"), ("😁", "😁")])
def test_a_pair_of_bytes_across_two_blocks(saved, split, read):
    start = "x" * (BLOCK_BYTES - 1)
    path = saved(f"{start}{split}y\nz")
    assert list(read_lines(path)) == f"{start}{read}y\nz".splitlines(keepends=True)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("é\r\n".encode("utf-16"))))
    assert read_text("-") == "é\n"


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    text = "line\n" * 300_000
    writer = threading.Thread(target=pipe.write_text, args=(text,))
    writer.start()
    assert read_text(pipe) == text
    writer.join()


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (random.Random(1).randbytes(4096), "is binary"),
        (bytes(64), "is binary"),
        (gzip.compress(b"id\n"), "unpack it"),
        (b"PK\x03\x04rest", "save it as CSV"),
        ("text".encode("utf-16")[:-1], "damaged UTF-16"),
    ],
    ids=["noise", "zeros", "gzip", "workbook", "cut short"],
)
def test_what_is_not_text(saved, content, problem):
    with pytest.raises(InvalidArgument, match=rf"file\.txt: .*{problem}"):
        read_text(saved(content))


@pytest.mark.parametrize(
    ("name", "problem"),
    [("gone", "does not exist"), ("", "is a folder"), ("x" * 999, "cannot be"), ("\0", "path")],
    ids=["missing", "folder", "unreadable", "impossible"],
)
def test_what_cannot_be_opened(tmp_path, name, problem):
    with pytest.raises(InvalidArgument, match=problem):
        read_text(tmp_path / name)
