"""Vercel's AI SDK."""

from ctxsvc.adapters.providers.ai_sdk.body import AiSdkBody
from ctxsvc.adapters.providers.ai_sdk.messages import AiSdkMessages
from ctxsvc.adapters.providers.format import BaseFormat


class AiSdk(AiSdkBody, AiSdkMessages, BaseFormat):
    name = "ai_sdk"
