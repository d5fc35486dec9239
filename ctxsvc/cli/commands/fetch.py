"""`ctxsvc fetch`: what the agent strategy cut from a conversation."""

from contextlib import ExitStack
from typing import Annotated

from ctxsvc import api
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import JsonFlag, ServerOption, connect, print_original
from ctxsvc.cli.conversations import naming, one_conversation, with_file_defaults
from ctxsvc.cli.options import argument


def fetch(
    file: Annotated[str, argument("FILE", "The whole conversation, as select was given it.")],
    handle: shared.CutHandle,
    page: shared.FetchPage = None,
    format: shared.FormatName = None,
    which: shared.Which = None,
    encoding: shared.Encoding = None,
    as_json: JsonFlag = False,
    server: ServerOption = None,
) -> None:
    """Print the original text behind a handle that the agent strategy left."""
    conversation = one_conversation(file, which, encoding)
    format = with_file_defaults(conversation, format=format).get("format")
    with ExitStack() as stack, naming(conversation.source):
        find = api.fetch if server is None else stack.enter_context(connect(server)).fetch
        text = find(conversation.messages, handle, page, format=format)
    print_original(text, as_json)
