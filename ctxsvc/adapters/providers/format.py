"""A format is one provider's messages, body and reply together."""

from ctxsvc.adapters.providers.bodies import BaseBody


class BaseFormat(BaseBody):
    """Each provider's package has one, which also derives from its own body and messages."""
