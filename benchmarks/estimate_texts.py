"""Texts of many kinds for Claude's estimate, split into those to fit on and those held out.

A source goes to one side whole, by a checksum of its name: a file, a conversation, or a program's
message catalogues in every language. Generated texts have a seed for each side.
"""

import base64
import gettext
import json
import os
import random
import subprocess
import sys
import sysconfig
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchmarks.report import Skip
from benchmarks.samples import sample_path, tau_bench

LOCALES = Path("/usr/share/locale")
_ORACLE = """
import ctok, json, sys
version = sys.argv[1]
frame = ctok.token_count("a", version) - 1
json.dump([ctok.token_count(text, version) - frame for text in json.load(sys.stdin)], sys.stdout)
"""
# Our name for each vocabulary, and ctok's.
VERSIONS = {"claude-3": "3.0", "claude-4.7": "4.8"}


def ctok_counts(texts: list[str], vocabulary: str) -> list[int]:
    """Without the tokens that frame a message."""
    python = os.environ.get("CTXSVC_CTOK_PYTHON", sys.executable)
    command = [python, "-c", _ORACLE, VERSIONS[vocabulary]]
    try:
        done = subprocess.run(
            command, input=json.dumps(texts), capture_output=True, text=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        raise Skip(
            f"{python} cannot run ctok; set CTXSVC_CTOK_PYTHON to a Python that has it"
        ) from None
    return json.loads(done.stdout)


def pieces(text: str, rng: random.Random, shortest: int, longest: int) -> Iterator[str]:
    """The text cut up, between words where it has any."""
    start = 0
    while start < len(text):
        end = start + rng.randint(shortest, longest)
        ends = (text.find(mark, end, end + 20) for mark in "\n ")
        end = next((place for place in ends if place > 0), end)
        if piece := text[start:end].strip():
            yield piece
        start = end


class Texts:
    def __init__(self, *, held_out: bool) -> None:
        self._held_out = held_out
        self._rng = random.Random(held_out)

    def has(self, source: object) -> bool:
        return (zlib.crc32(str(source).encode()) % 3 == 0) == self._held_out

    def everyday(self) -> dict[str, list[str]]:
        """English, code and JSON."""
        chats = [chat[1:] for number, chat in enumerate(tau_bench()) if self.has(number)]
        runs = self._records("runs/mini-swe-agent.jsonl") + self._records("runs/openhands.jsonl")
        values = [record["body"] for record in self._records("billed/pydantic-ai.jsonl")]
        values += map(
            json.loads, (m["content"] for c in chats for m in c if (m["content"] or "")[:2] == '{"')
        )
        return {
            "Support chats": [_said(chat, "user", "assistant") for chat in chats],
            "Agents' reasoning": [_said(run["messages"], "assistant") for run in runs],
            "Tool output and logs": [_said(run["messages"], "tool") for run in runs],
            "Markdown": self._files(sample_path("prompts").rglob("*.md")),
            "Python": self._files(Path(sysconfig.get_path("stdlib")).glob("*.py")),
            "C": self._files(Path(sysconfig.get_path("include")).rglob("*.h")),
            "Minified JSON": [json.dumps(value, separators=(",", ":")) for value in values],
            "Indented JSON": [json.dumps(value, indent=2) for value in values],
            "Numbers": self._generated(self._number, [" ", ", ", ",", "\n", "\t", " | "]),
            "UUIDs and hex": self._generated(self._identifier, [" ", "\n", '","', ", "]),
        }

    def unusual(self) -> dict[str, list[str]]:
        rng, prose = self._rng, self._files(sample_path("prompts").rglob("*.md"))
        words = " ".join(prose).split()
        emoji = [*range(0x1F300, 0x1F650), *range(0x1F900, 0x1FA00), *range(0x2600, 0x27C0)]

        def blank() -> str:
            return rng.choice([" ", " ", "\n", "\t", "\r\n"]) * int(2 ** rng.uniform(0, 7))

        return {
            "Capitals": [text.upper() for text in prose],
            "Base64": [
                rng.choice([base64.b64encode, base64.encodebytes])(data).decode()
                for text in prose
                for data in (rng.randbytes(1500), text[:1500].encode())
            ],
            "Emoji": self._generated(lambda: chr(rng.choice(emoji)), ["", " ", " so good "]),
            "Runs of white space": self._generated(lambda: rng.choice(words) + blank(), [""]),
        }

    def language(self, code: str) -> list[str]:
        """The system's translated messages, a text for each program."""
        texts = []
        for file in sorted((LOCALES / code).glob("LC_MESSAGES/*.mo")):
            if self.has(file.stem) and not file.stem.startswith("iso"):  # Those are lists of names.
                with file.open("rb") as opened:
                    try:
                        catalogue = gettext.GNUTranslations(opened)._catalog
                    except (LookupError, ValueError):
                        continue
                texts.append("\n".join(text for key, text in catalogue.items() if key))
        return texts

    def _files(self, files: Iterable[Path]) -> list[str]:
        return [file.read_text("utf-8", "replace") for file in sorted(files) if self.has(file.name)]

    def _records(self, name: str) -> list[dict]:
        records = map(json.loads, sample_path(name).read_bytes().splitlines())
        return [record for record in records if self.has(record["source"])]

    def _generated(self, item: Callable[[], str], separators: list[str]) -> list[str]:
        return [self._rng.choice(separators).join(item() for _ in range(300)) for _ in range(60)]

    def _number(self) -> str:
        value = self._rng.uniform(-0.2, 1) * 10 ** self._rng.randrange(14)
        return format(value, self._rng.choice([".0f", ".0f", ".2f", ",.2f", "g", ""]))

    def _identifier(self) -> str:
        data = self._rng.randbytes(16)
        return self._rng.choice([str(uuid.UUID(bytes=data)), data.hex(), f"0x{data[:4].hex()}"])


def _said(messages: list[dict], *roles: str) -> str:
    return "\n".join(message["content"] or "" for message in messages if message["role"] in roles)
