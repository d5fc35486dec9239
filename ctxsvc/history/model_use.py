"""Whether a selection may wait on an outside model, and so must not run on an event loop."""

from ctxsvc.history.planner import chosen_strategy
from ctxsvc.history.selection import Ask


def may_call_model(ask: Ask, message_count: int) -> bool:
    if ask.embedder is None and ask.summarizer is None:
        return False
    strategy = chosen_strategy(ask, message_count)
    if ask.embedder is not None and strategy in ("recall", "relevance", "combined"):
        return True
    summarizes = strategy in ("summary", "combined") or ask.options.stable.summarize
    return ask.summarizer is not None and summarizes
