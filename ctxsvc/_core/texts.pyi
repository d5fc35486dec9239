from typing import final

@final
class Texts: ...
