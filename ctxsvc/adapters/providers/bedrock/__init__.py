"""Amazon Bedrock's Converse API."""

from ctxsvc.adapters.providers.bedrock.body import BedrockBody
from ctxsvc.adapters.providers.bedrock.messages import BedrockMessages
from ctxsvc.adapters.providers.format import BaseFormat


class Bedrock(BedrockBody, BedrockMessages, BaseFormat):
    name = "bedrock"
