"""The work that every tool is given: its files, and the texts that must reach the model."""

import random
from dataclasses import dataclass

SKILL_NAME = "house-style"
_WORDS = (  # noqa: SIM905
    "account batch carrier depot entry freight gate hold invoice journal lane manifest order "
    "pallet quota route shipment tariff unit voucher weight yard zone"
).split()


def _lines(kind: str, count: int) -> list[str]:
    """Lines that occur nowhere else, and that JSON leaves as they are, so a search finds them."""
    chance = random.Random(kind)
    return [
        "{} {}: check each {} against its {} before the {} leaves the {}".format(
            kind, number + 1, *chance.sample(_WORDS, 4)
        )
        for number in range(count)
    ]


TASK = ["Survey the modules of this project and write the missing ones", *_lines("Requirement", 8)]
FOLLOW_UP = "Go on with the second half"
SKILL = _lines("House rule", 40)
BRIEF = "Audit the first module and report what you find"
REPORT = _lines("Finding", 30)
TASK_LISTS = [_lines(f"Plan {name} item", 4) for name in "ABC"]
BACKGROUND_COMMAND = "sleep 1; echo the nightly build passed"


@dataclass(frozen=True)
class Job:
    steps: int = 60  # reads and writes; the skill, the lists and the rest come on top
    functions: int = 30  # in each module that is read
    compacts: bool = False  # whether the tool is told of a window that the job outgrows

    @property
    def name(self) -> str:
        return "outgrows" if self.compacts else "fits"

    def files(self) -> dict[str, str]:
        return {module_path(step): module(step, self.functions) for step in range(self.steps)}


def module_path(number: int) -> str:
    return f"src/part_{number:03}.py"


def module(number: int, functions: int) -> str:
    chance = random.Random(number)
    return "\n".join(
        "def {0}_{1}_{n}({2}, {3}):\n"
        '    """Settle the {0} of one {1} by its {4}."""\n'
        "    {4} = {2}.{5}_total * {k} + len({3})\n"
        "    return min({4}, {3}.{0}_limit)\n".format(
            *chance.sample(_WORDS, 6), n=number, k=chance.randrange(1000)
        )
        for _ in range(functions)
    )


def skill_file() -> str:
    heading = f"---\nname: {SKILL_NAME}\ndescription: The rules for code in this project\n---\n"
    return heading + "\n".join(SKILL) + "\n"
