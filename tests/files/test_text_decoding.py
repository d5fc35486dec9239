import gzip
import io
import os
import random
import threading
import tracemalloc
import zipfile

import pytest

from ctxsvc.adapters.files.text import BLOCK_BYTES, read_lines, read_text
from ctxsvc.errors import InvalidArgument

pytestmark = pytest.mark.filterwarnings("error")


def read_with_warning(path, encoding="cp1252"):
    with pytest.warns(UnicodeWarning, match=rf"file\.txt: .*read as {encoding}.*--encoding"):
        return read_text(path)


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize(
    "text", ["id,café 🙂\nb\n", "Привет мир\n", "一つの文章です。\n", "[1, 2]"]
)
def test_unicode_encodings(saved, text, encoding, bom):
    assert read_text(saved((bom + text).encode(encoding))) == text


def test_windows_1252_even_where_two_bytes_pass_for_utf8(saved):
    text = "„groß“ für 5 €"
    assert read_with_warning(saved(text.encode("cp1252"))) == text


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
        "id,text\n" + "1,José Núñez\n" * 30,
        "id,text\n" + "1,créée à Genève\n" * 30,
        "é",
    ],
)
def test_western_text_is_windows_1252(saved, text):
    assert read_with_warning(saved(text.encode("cp1252"))) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gb18030", "# 退款政策\n退款需要三天。"),
        ("gb18030", "id,text\na,张三\n"),
        ("big5", "退款政策：退款需要三天。"),
        ("cp932", "# 返金\n返金には三日かかります。"),
        ("cp932", "id,text\na,メモリ\n"),
        ("cp949", "환불 정책"),
        ("cp1251", "# Возврат\nВозврат денег."),
    ],
)
def test_cyrillic_and_east_asian_text_is_detected(saved, encoding, text):
    assert read_with_warning(saved(text.encode(encoding)), encoding) == text


def test_text_that_is_dense_with_control_codes_is_refused_and_read_by_name(saved):
    text = "\x1b[32mcafé\x1b[0m\x1a"
    path = saved(text.encode("cp1252"))
    with pytest.raises(InvalidArgument, match="if text, name its encoding"):
        read_text(path)
    assert read_text(path, "cp1252") == text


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
def test_other_encodings_are_read_by_name_and_never_silently(saved, encoding, text, lines_before):
    text = "a,b\n" * lines_before + text
    path = saved(text.encode(encoding))
    assert read_text(path, encoding) == text
    with pytest.raises(UnicodeWarning, match="--encoding"):
        read_text(path)


@pytest.mark.parametrize(
    "before", [383, 384, 767, BLOCK_BYTES - 1, BLOCK_BYTES, 5 * BLOCK_BYTES + 3]
)
def test_the_first_accent_decides_however_late_it_comes(saved, before):
    text = "x" * before + "é\n"
    assert read_text(saved(text)) == text
    assert read_with_warning(saved(text.encode("cp1252"))) == text


@pytest.mark.parametrize(
    "text",
    [
        "BM25 – a ranking",
        "BMW’s voice",
        "MZ is café",
        "ID3,café",
        "OTTO",
        '<meta charset="windows-1252"> é',
        "\x1b[31mred\x1b[0m",
        "id\n1\n\x1a",
        "",
    ],
)
def test_utf8_that_looks_like_something_else(saved, text):
    assert read_text(saved(text)) == text


@pytest.mark.parametrize("lines", [200, 300_000])
@pytest.mark.parametrize(
    ("encoding", "damage"), [("utf-8", b"\xe9"), ("utf-16-le", b"\0\xd8"), ("utf-16-be", b"\xd8\0")]
)
def test_damage_is_an_error_at_its_place(saved, encoding, damage, lines):
    content = ("né\r\n" * lines + "café").encode(encoding) + damage + "x\n".encode(encoding)
    with pytest.raises(
        InvalidArgument, match=rf"txt, line {lines + 1}, column 5: is not valid {encoding} .*--enc"
    ):
        read_text(saved(content))


def test_damage_beside_the_first_accent_is_not_silent(saved):
    read_with_warning(saved("naïve caf".encode() + b"\xe9 au lait"))


@pytest.mark.parametrize("before", range(4))
def test_utf8_is_known_wherever_the_sample_ends_in_a_character(saved, before):
    text = "x" * before + "😁" * 400
    assert read_text(saved(text)) == text


@pytest.mark.parametrize(
    ("encoding", "problem"),
    [
        ("utf-8", r"txt, line 2, column 4: is not valid utf-8"),
        ("utf-16", "is not valid utf-16"),
        *((name, "encoding: .* is not known") for name in ("utf-9", "hex", "", "a\0", 8)),
    ],
)
def test_a_wrong_name(saved, encoding, problem):
    with pytest.raises(InvalidArgument, match=problem):
        read_text(saved(b"a\ncaf\xe9!\n"), encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_lines_are_read_in_bounded_memory(saved, encoding, recwarn):
    read_text(saved("é".encode(encoding)))  # loads the detector
    path = saved((("x" * 999 + "\n") * 20_000 + "é").encode(encoding))
    tracemalloc.start()
    try:
        assert sum(map(len, read_lines(path))) == 20_000_001
        assert tracemalloc.get_traced_memory()[1] < 10 * BLOCK_BYTES
    finally:
        tracemalloc.stop()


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


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (random.Random(1).randbytes(4096), "is binary"),
        (bytes(64), "is binary"),
        (gzip.compress(str(list(range(500))).encode(), mtime=0), "unpack it"),
        (workbook(), "save it as CSV"),
        ("text".encode("utf-16")[:-1], "line 1, column 4: is not valid utf-16"),
    ],
    ids=["noise", "zeros", "gzip", "workbook", "cut short"],
)
def test_what_is_not_text(saved, content, problem):
    with pytest.raises(InvalidArgument, match=rf"file\.txt.*{problem}"):
        read_text(saved(content))


@pytest.mark.parametrize(
    ("name", "problem"),
    [("gone", "does not exist"), ("", "is a folder"), ("x" * 999, "cannot be"), ("\0", "path")],
    ids=["missing", "folder", "unreadable", "impossible"],
)
def test_what_cannot_be_opened(tmp_path, name, problem):
    with pytest.raises(InvalidArgument, match=problem):
        read_text(tmp_path / name)
