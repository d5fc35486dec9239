from typing import final

@final
class Pruner: ...
