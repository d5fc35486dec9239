"""`ctxsvc protos`."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from ctxsvc.adapters.files.text import file_error, file_name
from ctxsvc.cli.common import counted, say
from ctxsvc.cli.options import argument
from ctxsvc.cli.saving import save
from ctxsvc.wire.service_config import service_config


def protos(folder: Annotated[str, argument("DIR", "Made if need be.")]) -> None:
    """Write the .proto files and a gRPC service config, for clients in other languages.

    The .proto files go under DIR/ctxsvc/v1. Compile them with -I DIR.

    The config is DIR/ctxsvc_service_config.json.

    A channel that has it waits through a restart and retries, so give every write a request id.
    """
    target, config = Path(folder, "ctxsvc", "v1"), Path(folder, "ctxsvc_service_config.json")
    sources = [file for file in files("ctxsvc.v1").iterdir() if file.name.endswith(".proto")]
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot be made ({error.strerror}); give a folder that you can write to"
        raise file_error(file_name(target), problem) from None
    for source in sources:
        save(str(target / source.name), source.read_bytes(), mode=0o644)
    save(str(config), json.dumps(service_config(), indent=2).encode() + b"\n", mode=0o644)
    say(f"Wrote {counted(len(sources), 'file')} to {file_name(target)}")
    say(f"Wrote the service config to {file_name(config)}")
