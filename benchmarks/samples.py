"""The real samples, which live outside the repository."""

from pathlib import Path
from typing import Any

from benchmarks.report import Skip
from tests.conversations import transcripts
from tests.shared_data import DATA

Json = dict[str, Any]


def sample_path(name: str) -> Path:
    if not (DATA / name).exists():
        raise Skip(f"the samples lack {name}; set CTXSVC_SAMPLES to their folder")
    return DATA / name


def tau_bench() -> list[list[Json]]:
    sample_path("transcripts/openai_chat/tau-bench.jsonl")
    return [transcript.messages for transcript in transcripts("openai_chat/tau-bench")]


def joined(conversations: list[list[Json]]) -> list[Json]:
    """End to end, under the first one's system message."""
    turns = [message for messages in conversations for message in messages[1:]]
    return [conversations[0][0], *turns]
