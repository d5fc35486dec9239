from typing import final

@final
class Carry: ...
