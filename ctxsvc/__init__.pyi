# The public names. `__init__.py` reads these imports, and makes each at its first use.

from .adapters.files.prompts import load_prompts
from .adapters.models.embedders import SuppliedVectors
from .adapters.models.endpoint_embedder import EndpointEmbedder
from .adapters.models.onnx_embedder import OnnxEmbedder
from .adapters.models.summarizers import EndpointSummarizer
from .adapters.models.table import ModelTable, load_models
from .api import (
    count_tokens,
    fetch,
    fetch_tool,
    fit,
    match_prompts,
    rank_cards,
    score_cards,
    search_tools,
    select,
)
from .base.blobs import for_boto3
from .base.outside_models import Embedder, Summarizer
from .batch.api import rank_file
from .client.async_client import (
    AsyncClient,
    AsyncCollection,
    AsyncLibrary,
    AsyncSelectStream,
    AsyncSession,
    AsyncSessionStream,
)
from .client.blocking_client import (
    Client,
    Collection,
    Library,
    SelectStream,
    Session,
    SessionStream,
)
from .client.connection import Tls
from .client.results import (
    Appended,
    CardRanking,
    CollectionInfo,
    Compressed,
    Erased,
    LibraryInfo,
    SessionEvent,
    SessionInfo,
    StoredMessage,
    Synced,
    Trimmed,
)
from .errors import (
    AlreadyExists,
    BudgetTooSmall,
    DeadlineExceeded,
    Error,
    InvalidArgument,
    LimitExceeded,
    ModelFailed,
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
from .history.calibration import Calibration
from .history.message import Message, ToolCall
from .history.options import (
    AgentOptions,
    Options,
    RecallOptions,
    RelevanceOptions,
    SlidingWindowOptions,
    StableOptions,
    SummaryOptions,
)
from .history.selection import Fitted, Selection, Summary, TokenCount
from .history.strategies import should_compress
from .memory.card import Card, CardHit, CardSource, Learned
from .memory.exposure import LOW_EXPOSURE, Exposure
from .memory.ranking import Ranking
from .prompts.prompt import Prompt
from .prompts.result import PromptMatch
from .sources.context import Context, Shares, TokenAccount
from .sources.passages import Passage
from .sources.past import SessionHit
from .sources.prompt_index import PromptIndex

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
    "CardSource",
    "Client",
    "Collection",
    "CollectionInfo",
    "Compressed",
    "Context",
    "DeadlineExceeded",
    "Embedder",
    "EndpointEmbedder",
    "EndpointSummarizer",
    "Erased",
    "Error",
    "Exposure",
    "Fitted",
    "InvalidArgument",
    "Learned",
    "Library",
    "LibraryInfo",
    "LimitExceeded",
    "Message",
    "ModelFailed",
    "ModelTable",
    "NotFound",
    "OnnxEmbedder",
    "Options",
    "Overloaded",
    "Passage",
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
    "SessionHit",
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
    "rank_file",
    "score_cards",
    "search_tools",
    "select",
    "should_compress",
]
