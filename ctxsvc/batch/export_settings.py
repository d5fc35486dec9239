"""The settings in a collection's export, by which it is ranked as its server would rank it."""

from ctxsvc.adapters.files.card_chunks import CardChunk
from ctxsvc.adapters.files.text import file_error
from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.retirement import DEFAULT_GRACE_PERIOD


def settings_of(chunk: CardChunk) -> tuple[Exposure | None, float]:
    """The weights and the grace period. Any other file has no weights, and the usual period."""
    export = {key: value for key, value in (chunk.export or {}).items() if value is not None}
    weights, grace = export.get("exposure"), export.get("grace_period", DEFAULT_GRACE_PERIOD)
    try:
        return (
            None if weights is None else Exposure(**weights),
            checks.seconds("grace_period", grace, least=0),
        )
    except InvalidArgument as error:
        raise file_error(chunk.file, str(error)) from None
    except TypeError:
        problem = "exposure: has an unknown field; write it as export does"
        raise file_error(chunk.file, problem) from None
