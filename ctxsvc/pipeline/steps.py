"""Every request goes through these steps, in this order. Each reads and adds to its `Job`."""

from ctxsvc.pipeline import (
    budget,
    holding,
    ordering,
    saving,
    selecting,
    system_messages,
    tools,
    writing,
)
from ctxsvc.pipeline.job import Job

STEPS = (
    tools.choose_tools,  # within `tool_tokens`
    budget.set_budget,  # from the model's window, a refusal, or a request to compact
    selecting.heed_refused_thinking,
    selecting.leave_alone,  # what it would be wrong to change
    saving.set_terms,
    selecting.set_recall,
    holding.open_sources,  # prompts for the system text, and room for the block
    selecting.select_history,  # by `save` and the strategy, beside what the block takes
    selecting.strip_refused_thinking,
    holding.add_block,
    system_messages.gather_systems,  # for a model that wants roles to alternate
    ordering.join_turns,  # likewise
    tools.account_for_tools,
    writing.write_messages,
    writing.place_breakpoints,
)


def run(job: Job) -> Job:
    for step in STEPS:
        step(job)
    return job
