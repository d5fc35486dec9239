"""Describes the public Python names and the command line, one fact a line."""

import dataclasses
import importlib
import inspect
import typing

import typer

from ctxsvc.cli import app
from ctxsvc.history.decisions import Decision
from ctxsvc.prompts.result import MatchedPrompt

INTEGRATIONS = "langchain", "openai_agents", "pydantic_ai"
MODULES = "ctxsvc", "ctxsvc.testing", *(f"ctxsvc.integrations.{name}" for name in INTEGRATIONS)
REQUIRED = " is required"
# Programs read their fields, and have no need to name them.
_INSIDE_RESULTS = Decision, MatchedPrompt
_PROTOCOL_METHODS = {
    *("__call__", "__len__", "__iter__", "__getitem__"),
    *("__enter__", "__exit__", "__aenter__", "__aexit__"),
}


def surface():
    return sorted({*_python_lines(), *_command_lines()})


def _python_lines():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                yield from _class_lines(path, value)
            elif callable(value):
                yield from _function_lines(path, value)
            else:
                yield f"{path} = {value!r}"
    for kind in _INSIDE_RESULTS:
        yield from _class_lines(kind.__name__, kind)


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "ctxsvc"


def _class_lines(path, kind):
    yield path
    for base in kind.__mro__[1:]:
        if issubclass(base, Exception):
            yield f"{path} is a kind of {base.__name__}"
    if dataclasses.is_dataclass(kind):
        # A field that comes from a framework's base class is the framework's promise.
        ours = {
            name
            for base in filter(_is_ours, kind.__mro__)
            for name in inspect.get_annotations(base)
        }
        fields = [field.name for field in dataclasses.fields(kind) if field.name in ours]
        yield from (f"{path}.{name}" for name in fields if name[0] != "_")
    members = {}
    for base in filter(_is_ours, reversed(kind.__mro__)):
        members |= vars(base)
    for name, member in members.items():
        if name == "__init__" and not getattr(kind, "_is_protocol", False):
            yield from _function_lines(path, member, is_method=True)
        elif name.startswith("_") and name not in _PROTOCOL_METHODS:
            continue
        elif inspect.isfunction(member):
            yield from _function_lines(f"{path}.{name}", member, is_method=True)
        else:
            yield f"{path}.{name}"


def _function_lines(path, function, is_method=False):
    yield path
    if inspect.iscoroutinefunction(function):
        yield f"{path} is awaited"
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    for position, parameter in enumerate(parameters):
        name, kind = parameter.name, parameter.kind
        if kind is parameter.VAR_KEYWORD:
            unpacked = typing.get_args(parameter.annotation)
            keys = getattr(unpacked[0], "__annotations__", ()) if unpacked else ()
            yield from [f"{path}({key})" for key in keys] or [f"{path}(**)"]
            continue
        if kind is parameter.POSITIONAL_ONLY:
            name = f"#{position}"
        elif kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{path}({name}) is at {position}"
        yield f"{path}({name})"
        if parameter.default is parameter.empty:
            yield f"{path}({name}){REQUIRED}"
        else:
            yield f"{path}({name}) defaults to {_shown(parameter.default)}"


def _shown(default):
    """A class's own defaults have lines of their own, and it may gain more."""
    return f"{type(default).__name__}()" if dataclasses.is_dataclass(default) else repr(default)


def _command_lines():
    for commands in app.COMMANDS.values():
        for name in commands:
            root = typer.main.get_command(app._app(name))
            yield from _option_lines("$ ctxsvc", root)
            yield from _nested_lines(f"$ ctxsvc {name}", root.commands[name])


def _nested_lines(path, command):
    yield from _option_lines(path, command)
    for name, inner in getattr(command, "commands", {}).items():
        yield from _nested_lines(f"{path} {name}", inner)


def _option_lines(path, command):
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            names = [f"#{arguments.index(parameter)}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        for name in names:
            flag = f"{path}({name})"
            yield flag
            yield f"{flag} takes {'no' if getattr(parameter, 'is_flag', False) else 'a'} value"
            if parameter.multiple or parameter.nargs == -1:
                yield f"{flag} may be repeated"
            if parameter.envvar:
                yield f"{flag} reads {parameter.envvar}"
            if parameter.required:
                yield f"{flag}{REQUIRED}"
            elif parameter.default not in (None, False):
                yield f"{flag} defaults to {parameter.default!r}"
