"""What marks a tool round, or a message that a tool wrote, as an instruction.

Tools' names are in lower case, with no `_` or `-`. When not all fit, earlier rows go in first.
"""

from typing import NamedTuple


class Kind(NamedTuple):
    what: str  # for a warning
    tools: tuple[str, ...] = ()
    files: str = ""  # a pattern for the end of a path that a call reads
    results: tuple[str, ...] = ()  # how a result of any tool begins
    messages: tuple[str, ...] = ()  # how a message that is no reply, or a block of one, begins
    only_newest: bool = False


KINDS = (
    Kind(
        "the newest list of tasks",
        tools=("todowrite", "writetodos", "updateplan", "updatetodolist", "managetodolist"),
        only_newest=True,
    ),
    Kind(
        "an answer from the user",
        tools=(
            *("askuserquestion", "askuser", "askhuman", "askfollowupquestion", "askquestion"),
            *("question", "requestuserinput"),
        ),
        results=(
            *("The user doesn't want to", "User has answered", "The user rejected"),
            *("The user denied", "The user declined", "User rejected", "User denied"),
            *("Error: The user rejected", "exec command rejected by user", "patch rejected by"),
            *("[Operation Cancelled] Reason: User", "Tool execution was not approved"),
            *("User has approved", "The user dismissed", "The user has specified a rule"),
        ),
        messages=("<send_user_message_question_reply>",),
    ),
    Kind(
        "a skill or a rule file",
        tools=("skill", "activateskill", "loadskill", "useskill", "readskill", "fetchrules"),
        files=(
            r"(?:SKILL|AGENTS?|CLAUDE|GEMINI|CONVENTIONS|copilot-instructions)(?:\.local)?\.md"
            r"|\.instructions\.md|\.mdc|\.(?:cursor|cline|windsurf)rules"
            r"|\.(?:claude/rules|clinerules|kiro/steering|windsurf/rules)/[\w./-]{1,200}"
        ),
        messages=("Base directory for this skill", "<skill>", "# AGENTS.md instructions"),
    ),
    Kind("the newest plan", tools=("exitplanmode", "createplan"), only_newest=True),
    Kind(
        "a sub-agent's report",
        tools=("agent", "task", "taskoutput", "invokeagent", "waitagent", "runsubagent"),
        messages=("<task-notification>", "<subagent_notification>", "Message Type: FINAL_ANSWER"),
    ),
    Kind("a part of the list of tasks", tools=("taskcreate", "taskupdate", "tasklist")),
)

# A call inside a script, as Codex writes them.
INNER_CALL = r"\btools\.(\w{1,64})\("
# A result that only points at the last time that its file was read.
UNCHANGED = r"(?i)\bunchanged\b.{0,200}\b(?:earlier|previous|last)\b"
# The reply with which a tool such as Aider closes each set of files that it sends as the user.
ACKNOWLEDGEMENT = r"(?i)(?:ok|okay|understood|got it|noted)\b"
