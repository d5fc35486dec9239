"""A reply from the Responses API, whole or as events."""

from ctxsvc.adapters.providers.replies import BaseReply


class OpenAIResponsesReply(BaseReply):
    usage_paths = ("usage", "response.usage")
    error_paths = ("error", "response.error")
    type_paths = ("output.type", "item.type", "response.output.type")
    # The model's words, and calls for the client. If the provider runs one, its output follows.
    plain_types = (
        *("message", "reasoning", "function_call", "custom_tool_call", "computer_call"),
        *("local_shell_call", "shell_call", "apply_patch_call", "tool_search_call"),
    )
    other_paths = ("code", "message")
    _code = _message = b""

    def take(self, path: str, text: bytes) -> None:
        # An `error` event has these at its top. The code interpreter's has `code`, but no message.
        if path == "code":
            self._code = text
        elif path == "message":
            self._message = text
        else:
            super().take(path, text)

    def error(self) -> bytes:
        return super().error() or (self._message and self._code + self._message)
