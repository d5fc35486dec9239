"""OpenAI's Chat Completions API, and the many servers that follow it."""

from ctxsvc.adapters.providers.format import BaseFormat
from ctxsvc.adapters.providers.openai_chat.body import OpenAIChatBody
from ctxsvc.adapters.providers.openai_chat.messages import OpenAIChatMessages
from ctxsvc.adapters.providers.openai_chat.reply import OpenAIChatReply


class OpenAIChat(OpenAIChatBody, OpenAIChatMessages, BaseFormat):
    name = "openai_chat"
    reply = OpenAIChatReply
