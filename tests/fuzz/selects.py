"""The readers of a usual Select request and reply, against protobuf's own parser."""

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from ctxsvc._core.wire_selection import usual_reply, usual_request
from ctxsvc.v1.history_pb2 import SelectRequest, SelectResponse, StreamSelectResult
from ctxsvc.v1.selection_pb2 import Selection
from ctxsvc.wire.bundles import unbundled

_TEXT = {"json": '[{"role": "user", "content": "é"}]'}
_ALL = {"format": 2, "settings": {"max_tokens": 300}, "query": "北", "explain": True}
_PICKED = {"sources": [0, 200], "kept": [0, 200], "tokens": 2**40, "strategy": "stable"}
_DETAIL = {"decisions": [{"count": 1}, {"start": 1}], "scores": {"values": [0.5]}, "format": 1}

USUAL_REQUESTS = [
    SelectRequest(messages=_TEXT),
    SelectRequest(messages=_TEXT, changes_only=True, **_ALL),
]
OTHER_REQUESTS = [
    SelectRequest(**_ALL),
    SelectRequest(messages={"json": ""}),
    SelectRequest(messages={"typed": [{"role": "user"}]}),
    SelectRequest(messages=_TEXT | {"typed": [{}]}),
    SelectRequest(messages=_TEXT, pin=[0]),
    SelectRequest(messages=_TEXT, summary={}),
    SelectRequest(messages=_TEXT, vectors={}),
]
USUAL_REPLIES = [
    SelectResponse(selection={}),
    SelectResponse(selection=_PICKED | _DETAIL | {"messages": {"json": "[]"}}),
    StreamSelectResult(selection=_PICKED | {"estimated": True, "unchanged_prefix": 1}, index=7),
]
OTHER_REPLIES = [
    SelectResponse(selection=_PICKED | {"messages": _TEXT}),
    SelectResponse(selection=_PICKED | {"messages": {"typed": [{}]}}),
    SelectResponse(selection=_PICKED | {"sources": [-1]}),
    SelectResponse(selection=_PICKED | {"summary": {}}),
    SelectResponse(selection=_PICKED | {"warnings": [""]}),
    StreamSelectResult(error={}, index=1),
]


def seeds():
    for message in (*USUAL_REQUESTS, *OTHER_REQUESTS, *USUAL_REPLIES, *OTHER_REPLIES):
        yield message.SerializeToString()


def _leaving_unparsed(kind, *names):
    """The message's class with those fields as repeated bytes, as the readers leave them."""
    file = FileDescriptorProto(name="unparsed.proto", syntax="proto3")
    kind.DESCRIPTOR.CopyToProto(file.message_type.add())
    pool, known = DescriptorPool(), [kind.DESCRIPTOR.file]
    for each in known:
        known += each.dependencies
    for each in dict.fromkeys(reversed(known)):
        pool.AddSerializedFile(each.serialized_pb)
        file.dependency.append(each.name)
    for field in file.message_type[0].field:
        if field.name in names:
            field.type, field.label = field.TYPE_BYTES, field.LABEL_REPEATED
            field.ClearField("type_name")
    added = pool.AddSerializedFile(file.SerializeToString())
    return GetMessageClass(added.message_types_by_name[kind.DESCRIPTOR.name])


_Request = _leaving_unparsed(SelectRequest, "settings")
_Selection = _leaving_unparsed(Selection, "decisions", "scores")


def check(data):
    if request := usual_request(data):
        parsed = _Request.FromString(data)
        assert request.messages_json.decode() == parsed.messages.json != ""
        assert [request.settings] == (parsed.settings or [b""])
        for name in ("format", "query", "explain", "changes_only"):
            assert getattr(request, name) == getattr(parsed, name)
        assert not (parsed.messages.typed or parsed.pin)
        assert not (parsed.HasField("summary") or parsed.HasField("vectors"))
    if reply := usual_reply(data):
        [selection] = unbundled(data)
        parsed = _Selection.FromString(selection)
        for name in ("sources", "kept", "tokens", "estimated", "strategy", "format"):
            assert getattr(reply, name) == getattr(parsed, name)
        assert reply.unchanged_prefix == parsed.unchanged_prefix
        assert parsed.messages.json in ("", "[]")
        assert not (parsed.messages.typed or parsed.warnings or parsed.HasField("summary"))
