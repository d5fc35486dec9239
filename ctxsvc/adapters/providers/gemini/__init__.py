"""Google's Gemini API."""

from ctxsvc.adapters.providers.format import BaseFormat
from ctxsvc.adapters.providers.gemini.body import GeminiBody
from ctxsvc.adapters.providers.gemini.messages import GeminiMessages
from ctxsvc.adapters.providers.gemini.reply import GeminiReply


class Gemini(GeminiBody, GeminiMessages, BaseFormat):
    name = "gemini"
    reply = GeminiReply
