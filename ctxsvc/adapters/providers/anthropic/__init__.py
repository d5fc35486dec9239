"""Anthropic's Messages API."""

from ctxsvc.adapters.providers.anthropic.body import AnthropicBody
from ctxsvc.adapters.providers.anthropic.messages import AnthropicMessages
from ctxsvc.adapters.providers.anthropic.reply import AnthropicReply
from ctxsvc.adapters.providers.format import BaseFormat


class Anthropic(AnthropicBody, AnthropicMessages, BaseFormat):
    name = "anthropic"
    reply = AnthropicReply
