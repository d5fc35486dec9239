"""All the files of a job as one source, with their cards counted from the first file's first."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from ctxsvc.adapters.files.card_fields import EXPOSURE_FIELDS
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import quoted
from ctxsvc.batch.extras import Wanted
from ctxsvc.batch.input_file import InputFile
from ctxsvc.batch.parts import CardReader, FilePart, require_arrow
from ctxsvc.batch.text_source import TextSource
from ctxsvc.errors import invalid


class Sources:
    """Parquet's footers are read at once. A text file is opened when a job comes to it.

    Attributes:
        wanted: As given, with the types that the files call for.
    """

    def __init__(
        self, files: Sequence[InputFile], wanted: Wanted, spelling: Spelling, encoding: str | None
    ) -> None:
        self.absent: tuple[str, ...] = ()
        self.id_warning: str | None = None
        self.wanted = _typed(wanted, files) if wanted.carried else wanted
        self._spelling = spelling
        self._encoding = encoding
        self._pieces: list[CardReader | InputFile] = []
        self.expected_cards = 0
        for is_parquet, run in groupby(files, lambda file: file.is_parquet):
            if is_parquet:
                self._add_parquet(list(run))
            else:
                self._pieces += run
        self._in_parquet = self.expected_cards
        self._text_files = sum(isinstance(piece, InputFile) for piece in self._pieces)

    def parts(self, *, every_id: bool) -> Iterator[FilePart]:
        start = 0
        for source in self._sources():
            before = start
            part: Any
            for part in source.parts(every_id=every_id):
                self._note(source)
                start += part.size
                yield replace(part, start=before + part.start)
            self._note(source)

    def _add_parquet(self, files: list[InputFile]) -> None:
        require_arrow(files[0].name)
        from ctxsvc.batch.parquet_source import ParquetSource

        self._pieces.append(source := ParquetSource(files, self.wanted, self._spelling))
        self.expected_cards += source.expected_cards
        self._note(source)

    def _sources(self) -> Iterator[CardReader]:
        id_name, opened, estimate = None, 0, 0
        for piece in self._pieces:
            if not isinstance(piece, InputFile):
                yield piece
                continue
            with piece.as_text() as path:
                # Spark and others write an empty file for a partition with no rows.
                if len(self._pieces) > 1 and not os.path.getsize(path):
                    continue
                text = TextSource(piece, path, self.wanted, self._spelling, self._encoding, id_name)
                opened, estimate = opened + 1, estimate + text.expected_cards
                self.expected_cards = self._in_parquet + estimate * self._text_files // opened
                yield text
                id_name = text.id_name or id_name

    def _note(self, source: CardReader) -> None:
        self.absent = tuple(f for f in EXPOSURE_FIELDS if f in self.absent or f in source.absent)
        self.id_warning = self.id_warning or source.id_warning


def _typed(wanted: Wanted, files: Sequence[InputFile]) -> Wanted:
    require_arrow(files[0].name, "grouping or keeping columns")
    from pyarrow import types

    from ctxsvc.batch.arrow_values import TEXT, common_type
    from ctxsvc.batch.parquet_source import column_types

    kinds: dict[str, list[Any]] = {name: [] for name in wanted.carried}
    for file in files:
        own = column_types(file, wanted.carried) if file.is_parquet else {}
        for name in kinds if own is not None else ():
            kinds[name].append((own or {}).get(name, TEXT))
    common = {name: common_type(found or [TEXT]) for name, found in kinds.items()}
    if wanted.group_by is not None and types.is_nested(kind := common[wanted.group_by]):
        problem = f"names a column of {quoted(str(kind))}; give one of text, numbers or times"
        raise invalid("group_by", problem)
    return replace(wanted, types=common)
