"""The file readers. The first byte chooses a reader and a file name, and the rest is the file."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import ctxsvc
from ctxsvc.adapters.files.cards import read_card_records
from ctxsvc.adapters.files.conversations import read_conversations
from ctxsvc.batch import CardFile


def _read_cards(path):
    with suppress(ctxsvc.InvalidArgument):
        read_card_records(path)
    with CardFile(path, now=0) as cards:
        ids = [card_id for batch in cards.rank() for card_id in batch.ids]
    assert len(ids) == cards.cards_read
    assert all(ids)


def _read_prompts(path):
    prompts = ctxsvc.load_prompts(path.parent)
    ctxsvc.match_prompts(["refund", "é"], prompts, byte_budget=40, chapters=True, whole_words=True)


_CARD = '{"id": "a", "text": "é", "access_count": 3, "last_accessed": 1.7e9, "dwell": 0.5}'
_MESSAGE = '{"role": "user", "content": "Hello, 北京"}'
_SAMPLES = [
    (_read_cards, "a.csv", "id,access_count,last_accessed,dwell\na,3,2024-05-01T10:00Z,0.5\n"),
    (_read_cards, "a.csv", 'Cards\r\nID;Access count;Last accessed;Dwell\r\n"a";1;31.05.2024;0,5'),
    (_read_cards, "a.tsv", "id\taccess_count\tlast_accessed\na\t1,000\tMay 1, 2024 3:04 PM\n"),
    (_read_cards, "a.json", f"[{_CARD}]"),
    (_read_cards, "a.jsonl", f"{_CARD}\n{_CARD}\n"),
    (read_conversations, "a.json", f'{{"model": "m", "system": "s", "messages": [{_MESSAGE}]}}'),
    (read_conversations, "a.jsonl", f"{_MESSAGE}\n{_MESSAGE}\n"),
    (_read_prompts, "a.md", "---\nname: a\npriority: 7\n---\n# Refund\nCafé\n```\n# no\n```\n"),
    (_read_prompts, "a.mdc", "---\ndescription: a: b\nglobs: *.py\nalwaysApply: true\n---\nA\n=\n"),
]


def seeds():
    for number, (_, _, text) in enumerate(_SAMPLES):
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"):
            yield bytes([number]) + text.encode(encoding, "replace")


def check(data):
    read, name, _ = _SAMPLES[data[0] % len(_SAMPLES) if data else 0]
    with tempfile.TemporaryDirectory() as folder, suppress(ctxsvc.InvalidArgument):
        path = Path(folder, name)
        path.write_bytes(data[1:])
        with warnings.catch_warnings(action="ignore", category=UnicodeWarning):
            read(path)
