"""A format is one provider's messages, body and reply together."""

from ctxsvc.adapters.providers.bodies import BaseBody
from ctxsvc.adapters.providers.replies import BaseReply


class BaseFormat(BaseBody):
    """Each provider's package has one, which also derives from its own body and messages."""

    reply: type[BaseReply] = BaseReply  # a format that owns no path has no replies to read
