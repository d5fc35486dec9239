"""Writes docs/rpc.md from the protos and docs/settings.md from the server's settings.

With --check it changes nothing, and fails if either page is out of date.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    MethodOptions,
)

from ctxsvc.server.config import Config

NOTICE = "<!-- Written by `make docs`. Edit {} instead. -->"


def link(type_name: str) -> str:
    name = type_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})"


def table(headers: list[str], rows: list[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def type_of(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    for entry in message.nested_type:
        if field.type_name.endswith(f".{entry.name}") and entry.options.map_entry:
            return f"map of {' to '.join(type_of(part, entry) for part in entry.field)}"
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = link(field.type_name) if field.type_name else scalar
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return f"repeated {name}" if field.label == field.LABEL_REPEATED else name


class ProtoFile:
    def __init__(self, file: FileDescriptorProto) -> None:
        self._file = file
        places = file.source_code_info.location
        self._comments = {tuple(place.path): place.leading_comments for place in places}

    def comment(self, *path: int) -> str:
        return " ".join(self._comments.get(path, "").split()).replace("*", r"\*")

    def services(self) -> Iterator[str]:
        for number, service in enumerate(self._file.service):
            rows = [
                [
                    f"`{method.name}`",
                    "stream " * method.client_streaming + link(method.input_type),
                    "stream " * method.server_streaming + link(method.output_type),
                    ""
                    if method.options.idempotency_level == MethodOptions.NO_SIDE_EFFECTS
                    else "yes",
                    self.comment(6, number, 2, place),
                ]
                for place, method in enumerate(service.method)
            ]
            yield from (f"## {service.name}", self.comment(6, number))
            yield table(["RPC", "Request", "Response", "Writes", "Notes"], rows)

    def types(self) -> Iterator[str]:
        yield f"## {Path(self._file.name).name}"
        for number, message in enumerate(self._file.message_type):
            rows = [
                [f"`{field.name}`", type_of(field, message), self.comment(4, number, 2, place)]
                for place, field in enumerate(message.field)
            ]
            yield from (f"### {message.name}", self.comment(4, number))
            yield table(["Field", "Type", "Notes"], rows)
        for number, enum in enumerate(self._file.enum_type):
            rows = [
                [f"`{value.name}`", self.comment(5, number, 2, place)]
                for place, value in enumerate(enum.value)
            ]
            yield from (f"### {enum.name}", self.comment(5, number))
            yield table(["Value", "Notes"], rows)


def rpc_page() -> list[str]:
    command = [
        Path(sys.executable).with_name("buf"),
        "build",
        "--as-file-descriptor-set",
        "-o",
        "-",
    ]
    built = subprocess.run(command, capture_output=True, check=True).stdout
    files = [ProtoFile(file) for file in FileDescriptorSet.FromString(built).file]
    return [
        "# RPC reference",
        NOTICE.format("protos/"),
        "The package is `ctxsvc.v1`. [Other languages](languages.md) shows how to call it.",
        *(part for file in files for part in file.services()),
        *(part for file in files for part in file.types()),
    ]


def shown(name: str, default: object) -> str:
    if isinstance(default, bool) or default is None:
        return "off" if default is False else ""
    if isinstance(default, int | float):
        is_large_size = "bytes" in name and default >= 2**20
        return f"{default // 2**20:,} MiB" if is_large_size else f"{default:,.0f}"
    return f"`{default}`"


def settings_page() -> list[str]:
    rows = [
        [f"`{name}`", shown(name, field.default), field.description or ""]
        for name, field in Config.model_fields.items()
    ]
    return [
        "# Server settings",
        NOTICE.format("ctxsvc/server/config.py"),
        "Each is a flag of `ctxsvc serve` (`--max-calls 64`), a variable (`CTXSVC_MAX_CALLS=64`)\n"
        "or a key in the TOML file named by `--config` or `CTXSVC_CONFIG` (`max_calls = 64`), in\n"
        "that order of precedence. All are checked at start. Sizes and times may have a unit, as\n"
        "in `512MiB`, `30m` or `2w`. Give keys and passwords by variable or file, since other\n"
        "users can see a process's flags.",
        table(["Setting", "Default", "Meaning"], rows),
    ]


def main() -> None:
    for path, parts in (
        (Path("docs/rpc.md"), rpc_page()),
        (Path("docs/settings.md"), settings_page()),
    ):
        text = "\n\n".join(filter(None, parts)) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is out of date; run make docs")


if __name__ == "__main__":
    main()
