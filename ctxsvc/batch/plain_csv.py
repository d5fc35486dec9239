"""Tables as programs write them, read by pyarrow.

A chunk is read here only if all of it matches a grammar in which each line is one card, and each
cell has one reading, the same as the general reader's. So nothing here reports a fault in a row:
at the first chunk that does not match, the general reader takes over.
"""

import codecs
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ctxsvc.adapters.files.card_chunks import CardChunk
from ctxsvc.adapters.files.card_fields import EXPOSURE_FIELDS, TIME_FIELDS, map_fields, other_names
from ctxsvc.adapters.files.columns import Column
from ctxsvc.adapters.files.tables import Layout
from ctxsvc.adapters.files.text import BLOCK_BYTES, StrPath, file_name, open_bytes
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.batch.arrow_columns import Place, card_columns, card_ids, rule_array
from ctxsvc.batch.extras import Extras
from ctxsvc.batch.parts import LoadedPart

_UNIX = r"[1-9]\d{8,9}(?:\.\d{1,9})?|[1-9]\d{12}"
_ZONE = r"Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_TIME = rf"(?:{_UNIX}|(?:19|20|21)\d\d-\d\d-\d\d(?:[T ]{_CLOCK}(?:{_ZONE})?)?)?"
# A count is never empty, so no line can be a blank row, a rule or a repeat of the header.
_VALUES = {
    "access_count": r"\d{1,15}",
    "last_accessed": _TIME,
    "created_at": _TIME,
    "dwell": r"(?:\d{1,15}(?:\.\d{1,30})?(?:[eE][+-]?\d\d?)?)?",
}
_TWO_READINGS = r"^[1-9]\d{0,2}\.\d{3}$"
_SPACES = "".join(rf"\x{{{code:x}}}" for code in range(0x3001) if chr(code).isspace())
_TIME_TYPES = (pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.float64())


@dataclass(frozen=True, slots=True, eq=False)
class PlainChunk:
    part: LoadedPart
    absent: tuple[str, ...]
    dwell_text: pa.Array
    delimiter: str

    def needs_decimal_mark(self) -> bool:
        """Whether a dwell looks like 1.250, which only the rest of the file can settle."""
        return bool(pc.any(pc.match_substring_regex(self.dwell_text, _TWO_READINGS)).as_py())

    def evidence(self) -> CardChunk:
        """A chunk of one cell or none that proves as much about spelling as this one does."""
        pointed = self.dwell_text.filter(pc.match_substring(self.dwell_text, "."))
        proofs = pointed.filter(pc.invert(pc.match_substring_regex(pointed, _TWO_READINGS)))
        cells = proofs[:1].to_pylist()
        columns = {"dwell": Column("", "dwell", cells, [0])}
        return CardChunk("", 0, len(cells), columns, (), self.delimiter)


def plain_chunks(
    path: StrPath, encoding: str, layout: Layout, rows: int, id_name: str | None, extras: Extras
) -> Iterator[PlainChunk]:
    """The file's chunks of `rows` lines, up to the first that is not plain.

    `id_name` is the column that stands in for a missing id column.
    """
    name = file_name(path)
    fields = map_fields(layout.header, f"{name}, line {layout.header_line}")
    others = [other for other in other_names(layout.header) if other != id_name]
    if id_name is not None:
        fields["id"] = layout.header.index(id_name)
    if layout.header_line != 1 or "access_count" not in fields or len(layout.header) < 2:
        return
    with open_bytes(path) as stream:
        header = stream.readline(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        if not _matches(header, _grammar(layout, {}, ()), encoding):
            return
        read = {field: fields[field] for field in ("id", *EXPOSURE_FIELDS) if field in fields}
        if "created_at" in extras.rule_columns:
            read["created_at"] = fields["created_at"]
        extra_names = (*extras.own.values(), *extras.rule_columns.values())
        as_text = [layout.header.index(column) for column in extra_names]
        grammar = _grammar(layout, fields, as_text)
        for start in count(0, rows):
            lines = list(islice(stream, rows))
            # The general reader leaves out a last row that is labelled Total.
            if not lines or b"total" in lines[-1].lower():
                return
            text = b"".join(lines) + (b"" if lines[-1].endswith(b"\n") else b"\n")
            if not _matches(text, grammar, encoding):
                return
            try:
                cells = _cells(text, layout, {*read.values(), *as_text})
                arrays = _arrays({field: cells[index] for field, index in read.items()})
            except pa.ArrowInvalid:
                # What the grammar cannot see: a 30 February, or times of mixed kinds.
                return
            absent = extras.absent(fields, others, len(lines))
            dwell_text = cells[fields["dwell"]] if "dwell" in fields else pa.array([], pa.string())
            named = {layout.header[index]: cells[index] for index in as_text}
            part = _part(arrays, named, extras, name, range(start, start + len(lines)))
            yield PlainChunk(part, absent, dwell_text, layout.delimiter)


def _part(
    arrays: dict[str, pa.Array], named: dict[str, pa.Array], extras: Extras, file: str, rows: range
) -> LoadedPart:
    place, in_lines = Place(file), Place(file, rows.start + 1)
    block = extras.block(
        card_columns(arrays, len(rows), place),
        lambda field, name: rule_array(field, arrays.get(field, named[name]), in_lines, "line"),
        named.__getitem__,
    )
    ids = partial(card_ids, arrays["id"], place) if "id" in arrays else None
    return LoadedPart(rows.start, block, ids, extras.kept(len(rows), named.__getitem__))


def _grammar(layout: Layout, fields: dict[str, int], as_text: Sequence[int]) -> str:
    delimiter = rf"\x{{{ord(layout.delimiter):x}}}"
    bare, quoted = rf'[^"\r\n\x00{delimiter}]*', r'(?:[^"\r\n\x00]|"")*'
    cells = [f'{bare}|"{quoted}"'] * len(layout.header)
    # pyarrow would drop a byte-order mark from the start of a chunk, and would keep the spaces
    # before a cell, and the apostrophe that guards one from a spreadsheet.
    first = rf'[^"\x27\x00\x{{feff}}{_SPACES}{delimiter}]'
    for index in as_text:
        cells[index] = rf'(?:{first}{bare})?|"(?:(?:[^"\x27\r\n\x00]|""){quoted})?"'
    for field, index in fields.items():
        if field in _VALUES:
            cells[index] = f'{_VALUES[field]}|"{_VALUES[field]}"'
        elif field == "id":
            cells[index] = f'{first}{bare}|"{first}{quoted}"'
    line = delimiter.join(f"(?:{cell})" for cell in cells)
    return rf"\A(?:{line}\r?\n)+\z"


def _matches(text: bytes, grammar: str, encoding: str) -> bool:
    # pyarrow takes the bytes as UTF-8.
    if not (encoding == "utf-8" or (encoding == "cp1252" and text.isascii())):
        return False
    # The general reader has a limit on a cell's size.
    if len(text) > DEFAULT_LIMITS.request_bytes:
        return False
    offsets = pa.py_buffer(np.array([0, len(text)], np.int32))
    whole = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(text)])
    try:
        whole.validate(full=True)
        return pc.match_substring_regex(whole, grammar)[0].as_py() is True
    except pa.ArrowInvalid:
        return False


def _cells(text: bytes, layout: Layout, indexes: Collection[int]) -> dict[int, pa.Array]:
    """Some columns as text, with null for an empty cell."""
    wanted = [str(index) for index in indexes]
    names = [str(index) for index in range(len(layout.header))]
    table = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(delimiter=layout.delimiter),
        csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.string()),
            include_columns=wanted,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return {index: table[str(index)].combine_chunks() for index in indexes}


def _arrays(cells: dict[str, pa.Array]) -> dict[str, pa.Array]:
    arrays = cells | {"access_count": cells["access_count"].cast(pa.int64())}
    arrays |= {field: _times(cells[field]) for field in TIME_FIELDS if field in cells}
    if "dwell" in cells:
        arrays["dwell"] = cells["dwell"].cast(pa.float64())
    return arrays


def _times(texts: pa.Array) -> pa.Array:
    first = texts.drop_null()[:1]
    for kind in _TIME_TYPES[:-1]:
        try:
            first.cast(kind)
        except pa.ArrowInvalid:
            continue
        return texts.cast(kind)
    return texts.cast(_TIME_TYPES[-1])
