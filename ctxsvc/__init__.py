"""Decides what a language model sees: history, memory cards and prompts under a budget.

The names here, `ctxsvc.testing`, `ctxsvc.integrations` and `ctxsvc.v1` are the public API.
"""

import importlib
from typing import TYPE_CHECKING

from ctxsvc.adapters.files.prompts import load_prompts
from ctxsvc.adapters.models.embedders import EndpointEmbedder, OnnxEmbedder, SuppliedVectors
from ctxsvc.adapters.models.summarizers import EndpointSummarizer
from ctxsvc.adapters.models.table import ModelTable, load_models
from ctxsvc.api import (
    count_tokens,
    fetch,
    fetch_tool,
    fit,
    match_prompts,
    rank_cards,
    score_cards,
    select,
)
from ctxsvc.assembly.context import Context, Shares, TokenAccount
from ctxsvc.base.blobs import for_boto3
from ctxsvc.client.results import (
    Appended,
    CardRanking,
    CollectionInfo,
    Compressed,
    LibraryInfo,
    SessionEvent,
    SessionInfo,
    StoredMessage,
    Synced,
    Trimmed,
)
from ctxsvc.errors import (
    AlreadyExists,
    BudgetTooSmall,
    DeadlineExceeded,
    Error,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    Overloaded,
    PermissionDenied,
    RevisionConflict,
    RevisionGone,
    StoreFull,
    StoreUnusable,
    Unauthenticated,
    Unavailable,
)
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.decisions import Decision
from ctxsvc.history.message import Message, ToolCall
from ctxsvc.history.options import (
    AgentOptions,
    Options,
    RecallOptions,
    RelevanceOptions,
    SlidingWindowOptions,
    StableOptions,
    SummaryOptions,
)
from ctxsvc.history.outside_models import Embedder, Summarizer
from ctxsvc.history.selection import Fitted, Selection, Summary, TokenCount
from ctxsvc.history.strategies import should_compress
from ctxsvc.memory.card import Card, CardHit
from ctxsvc.memory.exposure import LOW_EXPOSURE, Exposure
from ctxsvc.memory.ranking import Ranking
from ctxsvc.prompts.matcher import PromptIndex
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.result import MatchedPrompt, PromptMatch

if TYPE_CHECKING:
    from ctxsvc.client.async_client import (
        AsyncClient,
        AsyncCollection,
        AsyncLibrary,
        AsyncSelectStream,
        AsyncSession,
        AsyncSessionStream,
    )
    from ctxsvc.client.blocking_client import (
        Client,
        Collection,
        Library,
        SelectStream,
        Session,
        SessionStream,
    )
    from ctxsvc.client.connection import Tls

__all__ = [
    "LOW_EXPOSURE",
    "AgentOptions",
    "AlreadyExists",
    "Appended",
    "AsyncClient",
    "AsyncCollection",
    "AsyncLibrary",
    "AsyncSelectStream",
    "AsyncSession",
    "AsyncSessionStream",
    "BudgetTooSmall",
    "Calibration",
    "Card",
    "CardHit",
    "CardRanking",
    "Client",
    "Collection",
    "CollectionInfo",
    "Compressed",
    "Context",
    "DeadlineExceeded",
    "Decision",
    "Embedder",
    "EndpointEmbedder",
    "EndpointSummarizer",
    "Error",
    "Exposure",
    "Fitted",
    "InvalidArgument",
    "Library",
    "LibraryInfo",
    "LimitExceeded",
    "MatchedPrompt",
    "Message",
    "ModelTable",
    "NotFound",
    "OnnxEmbedder",
    "Options",
    "Overloaded",
    "PermissionDenied",
    "Prompt",
    "PromptIndex",
    "PromptMatch",
    "Ranking",
    "RecallOptions",
    "RelevanceOptions",
    "RevisionConflict",
    "RevisionGone",
    "SelectStream",
    "Selection",
    "Session",
    "SessionEvent",
    "SessionInfo",
    "SessionStream",
    "Shares",
    "SlidingWindowOptions",
    "StableOptions",
    "StoreFull",
    "StoreUnusable",
    "StoredMessage",
    "Summarizer",
    "Summary",
    "SummaryOptions",
    "SuppliedVectors",
    "Synced",
    "Tls",
    "TokenAccount",
    "TokenCount",
    "ToolCall",
    "Trimmed",
    "Unauthenticated",
    "Unavailable",
    "count_tokens",
    "fetch",
    "fetch_tool",
    "fit",
    "for_boto3",
    "load_models",
    "load_prompts",
    "match_prompts",
    "rank_cards",
    "score_cards",
    "select",
    "should_compress",
]

# These bring in grpc, which the plain functions and the service do without.
_CLIENT_MODULES = "blocking_client", "async_client", "connection"


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or type checkers would take any misspelt name for one of these

    def __getattr__(name):
        for module in _CLIENT_MODULES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"ctxsvc.client.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'ctxsvc' has no attribute {name!r}")
