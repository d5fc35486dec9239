"""OpenAI's Responses API."""

from ctxsvc.adapters.providers.format import BaseFormat
from ctxsvc.adapters.providers.openai_responses.body import OpenAIResponsesBody
from ctxsvc.adapters.providers.openai_responses.messages import OpenAIResponsesMessages
from ctxsvc.adapters.providers.openai_responses.reply import OpenAIResponsesReply


class OpenAIResponses(OpenAIResponsesBody, OpenAIResponsesMessages, BaseFormat):
    name = "openai_responses"
    reply = OpenAIResponsesReply
