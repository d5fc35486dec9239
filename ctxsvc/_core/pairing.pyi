from collections import defaultdict
from enum import Enum
from typing import final

__pyx_capi__: dict[str, object]

class ResultPlace(Enum):
    NEXT_MESSAGES = 1
    NEXT_MESSAGE = 2
    ANYWHERE_LATER = 3

@final
class Pairing:
    last_answer: dict[int, int]
    unanswered: defaultdict[int, set[int]]
    orphans: defaultdict[int, set[int]]
    held_by_provider: set[int]
    in_the_way: list[int]
    late: dict[int, list[tuple[int, int, bool]]]
    has_reasoning: bool
