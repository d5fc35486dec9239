"""Rebuilds the results of a lossless request from its own text, by the rules in docs/saving.md."""

import json
import re

POINTER = re.compile(r"\[… (\d+) lines, as between these two in .* …\]")
GROUP = re.compile(r"\[… (\d+) lines in (\S+) …\]")
NUMBERED = re.compile(r"(?: *(\d{1,9})([\t→])|(\d{1,9})([:|]))(.*)", re.DOTALL)


def parts_of(line):
    """Its number, its separator, and what it says."""
    if found := NUMBERED.fullmatch(line):
        return found[1] or found[3], found[2] or found[4], found[5]
    return None, "", line


def without_padding(text):
    return re.sub(r"(?m)^ +(?=\d+[\t→])", "", text)


def pointed_at(shown, first, count, last):
    """The lines between those two, wherever they were shown. There must be just one answer."""
    found = set()
    for text in shown:
        lines = text.split("\n")
        said = [parts_of(line)[2] for line in lines]
        for at in range(len(said) - count - 1):
            is_literal = not any("[…" in line for line in lines[at : at + count + 2])
            if (said[at], said[at + count + 1]) == (first, last) and is_literal:
                found.add(tuple(said[at + 1 : at + count + 1]))
    assert len(found) == 1, f"{len(found)} places fit a pointer"
    return found.pop()


def rebuilt(text, shown):
    """`shown` are the texts that stand before it in the request."""
    lines, written = text.split("\n"), []
    for row, line in enumerate(lines):
        if not (pointer := POINTER.fullmatch(line)):
            written.append(line)
            continue
        number, separator, first = parts_of(lines[row - 1])
        between = pointed_at(shown, first, int(pointer[1]), parts_of(lines[row + 1])[2])
        for step, said in enumerate(between, 1):
            prefix = f"{int(number) + step:0{len(number)}}{separator}" if number else ""
            written.append(prefix + said)
    return "\n".join(ungrouped(written))


def ungrouped(lines):
    path, left = "", 0
    for line in lines:
        if left:
            left -= 1
            yield line if line == "--" else path + re.match(r"\d+(.)", line)[1] + line
        elif group := GROUP.fullmatch(line):
            left, path = int(group[1]), group[2]
        else:
            yield line


def untabled(value):
    if isinstance(value, list):
        return list(map(untabled, value))
    if not isinstance(value, dict):
        return value
    if list(value) == ["columns", "rows"]:
        rows = value["rows"]
        return [dict(zip(value["columns"], map(untabled, row), strict=True)) for row in rows]
    return {key: untabled(member) for key, member in value.items()}


def says_the_same(sent, given, shown):
    if without_padding(rebuilt(sent, shown)) == without_padding(given):
        return True
    return given[:1] in "[{" and untabled(json.loads(sent)) == json.loads(given)
