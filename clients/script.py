"""The scripted model. It works through the job in order, whatever it is shown."""

from collections import deque
from collections.abc import Iterator
from enum import Enum, auto

from clients import job
from clients.provider.api import Call, Prompt, Reply
from clients.tools.base import Tool

_MAIN_MARK = "of the survey is under way"  # in every reply of the main conversation
_SUMMARY = "<summary>Some modules were read, and some were written. The work goes on.</summary>"


class Purpose(Enum):
    MAIN = auto()
    SUB_AGENT = auto()
    SUMMARY = auto()
    OTHER = auto()  # such as a title


class Script:
    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self.turns = [list(_first_turn(tool)), list(_second_turn(tool))]
        self._main = deque(reply for turn in self.turns for reply in turn)
        self._sub_agent = deque([tool.read(job.module_path(0)), tool.report("\n".join(job.REPORT))])
        self.steps = 0

    @property
    def is_finished(self) -> bool:
        return not self._main

    def purpose(self, prompt: Prompt) -> Purpose:
        if self._tool.asks_for_summary(prompt):
            return Purpose.SUMMARY
        if self._tool.is_side_request(prompt):
            return Purpose.OTHER
        if prompt.holds(job.BRIEF) and not prompt.holds(_MAIN_MARK):
            return Purpose.SUB_AGENT
        return Purpose.MAIN

    def reply(self, prompt: Prompt) -> Reply:
        match self.purpose(prompt):
            case Purpose.MAIN if self._main:
                self.steps += 1
                text, call = self._main.popleft()
                return Reply(f"Step {self.steps} {_MAIN_MARK}.\n{text}".strip(), call)
            case Purpose.SUB_AGENT if self._sub_agent:
                return self._sub_agent.popleft()
            case Purpose.SUMMARY:
                return Reply(_SUMMARY)
        return Reply("Done.")


def _first_turn(tool: Tool) -> Iterator[Reply]:
    half = tool.job.steps // 2
    yield from _calling(tool.load_skill())
    yield from _calling(tool.list_tasks(job.TASK_LISTS[0]))
    yield from _work(tool, 0, 4)
    yield from _calling(tool.delegate(job.BRIEF))
    yield from _work(tool, 4, 8)
    yield from _calling(tool.run_in_background(job.BACKGROUND_COMMAND))
    yield from _work(tool, 8, half // 2)
    yield from _calling(tool.list_tasks(job.TASK_LISTS[1]))
    yield from _work(tool, half // 2, half)
    yield tool.read(job.module_path(1))  # A tool may answer that the file is unchanged.
    yield Reply("The first half is done.")


def _second_turn(tool: Tool) -> Iterator[Reply]:
    yield from _calling(tool.list_tasks(job.TASK_LISTS[2]))
    yield from _work(tool, tool.job.steps // 2, tool.job.steps)
    yield Reply("The second half is done.")


def _calling(calls: list[Call]) -> Iterator[Reply]:
    return (Reply(call=call) for call in calls)


def _work(tool: Tool, start: int, stop: int) -> Iterator[Reply]:
    written = written_files(tool.job)
    for step in range(start, stop):
        path = _new_path(step)
        yield (
            tool.write(path, written[path]) if path in written else tool.read(job.module_path(step))
        )


def _new_path(step: int) -> str:
    return f"src/new_{step:03}.py"


def written_files(work: job.Job) -> dict[str, str]:
    """What the model writes: a module at every fifth step."""
    return {_new_path(step): job.module(1000 + step, 12) for step in range(4, work.steps, 5)}
