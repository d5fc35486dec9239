"""What marks a request to compact, whose reply will replace the history for good."""

from ctxsvc.history.conversation.entry import MODEL, TOOL
from ctxsvc.pipeline.job import Job

BODY_FIELDS = ("compaction",)  # Anthropic's
PATH_ENDS = (["responses", "compact"],)
_ITEM_TYPES = ("compaction_trigger",)  # the last item of a Responses body
# What tools tell the model, since its last reply.
_PHRASES = (
    "Your task is to create a detailed summary of ",  # Claude Code, Cline and Roo Code
    "You are performing a CONTEXT CHECKPOINT COMPACTION",  # Codex
    "Then, generate the <state_snapshot>",  # Gemini CLI and Qwen Code
    "Then, generate the updated <state_snapshot>",
    "Critically evaluate the <state_snapshot> you just generated",
    "Create a new anchored summary",  # OpenCode
    "Update the anchored summary below",
    "Construct a new summary that",
    "summarize this partial conversation about programming",  # Aider
)
_NEWEST = 4  # a tool may add a reminder or two after its request


def asks_to_compact(job: Job) -> bool:
    if job.body.compacts:
        return True
    conversation = job.conversation
    for index in reversed(range(len(conversation))[-_NEWEST:]):
        entry = conversation.entries[index]
        # Parsing is the slow part, and results are the long part.
        if entry.role is TOOL or (entry.results and not _has_phrase(entry.text)):
            continue
        message = job.shape.opened(job.messages[index])
        if message.get("type") in _ITEM_TYPES:
            return True
        if entry.role is MODEL:
            break
        if any(map(_has_phrase, conversation.format.words(message))):
            return True
    return False


def _has_phrase(text: str) -> bool:
    return any(phrase in text for phrase in _PHRASES)
