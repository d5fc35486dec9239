"""Writes a message as a quotation, which nothing inside it can end."""

from ctxsvc.history.conversation.entry import Entry

QUOTE = "> "  # begins each line but the first, so only we can begin a line with a speaker


def quoted(speaker: str, text: str) -> str:
    lines = f"{text}.".splitlines()  # without the stop, a last break would be lost
    return f"{' '.join(speaker.split())}: " + f"\n{QUOTE}".join(lines)[:-1]


def unquoted(text: str) -> str:
    return text.replace(f"\n{QUOTE}", "\n")


def voices(entry: Entry) -> list[tuple[str, str]]:
    """Who said what, since a message may hold a tool's output beside its speaker's words."""
    if entry.voices is None:
        return [(entry.speaker, entry.text)]
    both = zip(("tool", entry.speaker), entry.voices, strict=True)
    return [(speaker, text) for speaker, text in both if text]


def quotations(entry: Entry) -> list[str]:
    return [quoted(speaker, text) for speaker, text in voices(entry)]
