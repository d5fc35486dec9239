"""Lengths of time as people type them."""

SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
SPAN_MEND = "give seconds, or a span such as 30m, 12h, 7d or 2w"


def span_seconds(text: str) -> float:
    """Raises a ValueError that does not quote `text`."""
    number, unit = text.strip()[:-1], text.strip()[-1:].lower()
    try:
        return float(number) * SECONDS_IN[unit] if unit in SECONDS_IN else float(text)
    except ValueError:
        raise ValueError(f"is not a length of time; {SPAN_MEND}") from None
