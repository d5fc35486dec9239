"""Decides what a language model sees: history, memory cards and prompts under a budget.

The names in `__init__.pyi`, `ctxsvc.testing`, `ctxsvc.integrations` and `ctxsvc.v1`
are the public API.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
