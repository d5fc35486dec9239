# cython: boundscheck=True, wraparound=True
"""Writes JSON with no spaces, and each list of like objects as columns and rows."""

from ctxsvc._core.json_outline cimport Outline, outline_of

import json

import orjson

cdef enum:
    FEWEST_ROWS = 3
    DEEPEST = 64

cdef object Raw = orjson.Fragment


def _object(list members):
    cdef dict made = dict(members)
    if len(made) < len(members):
        raise ValueError("a key is repeated")
    return made


cdef object decode = json.JSONDecoder(
    parse_int=Raw, parse_float=Raw, parse_constant=Raw, object_pairs_hook=_object
).decode


def compacted(str text not None):
    """None unless it is an array or object that can be written again with nothing lost."""
    cdef Outline outline = outline_of(text)
    if outline is None or outline.is_unwieldy:
        return None
    if outline.grain:  # its values are too many to hold as objects, so it only loses its spaces
        return outline.text[:outline.size].decode()
    try:
        value = decode(text)
        # Columns of its own could not be told from ours.
        return orjson.dumps(value if '"columns"' in text else tabled(value, 0)).decode()
    except (ValueError, RecursionError, orjson.JSONEncodeError):
        return None


cdef tabled(value, int depth):
    if depth > DEEPEST:
        return value
    if type(value) is dict:
        return {key: tabled(member, depth + 1) for key, member in (<dict>value).items()}
    if type(value) is not list:
        return value
    cdef list columns = shared_keys(value)
    if not columns:
        return [tabled(member, depth + 1) for member in <list>value]
    rows = [[tabled(cell, depth + 2) for cell in (<dict>row).values()] for row in <list>value]
    return {"columns": columns, "rows": rows}


cdef list shared_keys(list members):
    if len(members) < FEWEST_ROWS or type(members[0]) is not dict:
        return None
    cdef list keys = list(members[0])
    for member in members:
        if type(member) is not dict or list(<dict>member) != keys:
            return None
    return keys
