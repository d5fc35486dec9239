"""`ctxsvc library`: libraries of prompts on a server."""

import os
from contextlib import suppress
from typing import Annotated

import typer
from rich.text import Text

from ctxsvc.adapters.files.prompts import load_prompts
from ctxsvc.adapters.files.text import file_error, file_name, rereadable
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.cli import options as shared
from ctxsvc.cli.commands.match import print_match, require_something
from ctxsvc.cli.common import (
    JsonFlag,
    StoreServer,
    connect,
    counted,
    excerpt,
    json_form,
    print_facts,
    print_json,
    print_listing,
    print_table,
    printable_lines,
    report,
    say,
)
from ctxsvc.cli.options import argument, option
from ctxsvc.cli.transfer.exports import (
    at_one_revision,
    export_text,
    faults_of,
    read_export,
    save_export,
)
from ctxsvc.cli.transfer.libraries import exported, from_export
from ctxsvc.client.results import Synced
from ctxsvc.errors import NotFound
from ctxsvc.prompts.matcher import DEFAULT_BYTE_BUDGET
from ctxsvc.prompts.prompt import Prompt

app = typer.Typer(help="Libraries of prompts on a server.")

Name = Annotated[str, argument("NAME", "The library.")]
Source = Annotated[str, argument("SOURCE", "A folder of Markdown files, an export, or -.")]


@app.command("list")
def list_libraries(
    prefix: shared.Prefix = "", as_json: JsonFlag = False, server: StoreServer = DEFAULT_ADDRESS
) -> None:
    """List the libraries."""
    with connect(server) as client:
        print_listing(
            client.list_libraries(prefix=prefix), "Library", "Prompts", "prompt_count", as_json
        )


@app.command()
def show(
    name: Name,
    prompt: Annotated[str | None, argument("PROMPT", "One prompt, in full.")] = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Show a library or one prompt."""
    with connect(server) as client:
        library = client.library(name)
        if prompt is not None:
            (print_json if as_json else _print_prompt)(library.get(prompt))
            return
        info, prompts = at_one_revision(library.info, library.list)
    if as_json:
        print_json(json_form(info) | {"prompts": prompts})
    else:
        print_table(("Prompt", "Priority>", "Bytes>", "Summary~"), prompts, _cells)
        say(f"{counted(len(prompts), 'prompt')} at revision {info.revision}", "bold")


def _cells(prompt: Prompt) -> list[str | Text]:
    size = f"{len(prompt.content.encode()):,}"
    return [prompt.name, str(prompt.priority), size, excerpt(prompt.summary)]


def _print_prompt(prompt: Prompt) -> None:
    facts = {"Prompt": prompt.name, "Priority": prompt.priority, "Summary": prompt.summary}
    facts |= {"Chapters": "; ".join(prompt.chapters), "Globs": ", ".join(prompt.globs)}
    facts |= {"Triggers": ", ".join(prompt.triggers)}
    print_facts(facts | {"Given": "only by name" if prompt.manual else ""})
    print(f"\n{printable_lines(prompt.content)}")


@app.command()
def sync(
    name: Name,
    source: Source,
    force: Annotated[
        bool, option("--force", None, "Even if that removes most of the library, or all of it.")
    ] = False,
    encoding: shared.Encoding = None,
    dry_run: shared.DryRun = False,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Make a library hold exactly these prompts, in one step."""
    prompts = _read_prompts(source, encoding, may_be_empty=force or dry_run)
    with connect(server) as client:
        library, revision, held = client.library(name), 0, list[Prompt]()
        with suppress(NotFound):
            info, held = at_one_revision(library.info, library.list)
            revision = info.revision
        synced = _difference(held, prompts, revision)
        if 2 * synced.removed > len(held) and not (force or dry_run):
            problem = f"would remove {synced.removed:,} of the library's {len(held):,} prompts"
            raise file_error(file_name(source), f"{problem}; check the path, or pass --force")
        if not dry_run:
            synced = library.sync(prompts, expected_revision=None if force else revision)
    counts = f"{synced.added:,} added, {synced.changed:,} changed, {synced.removed:,} removed"
    report(as_json, synced, f"{'Would sync' if dry_run else 'Synced'} {name}: {counts}")


def _difference(held: list[Prompt], prompts: list[Prompt], revision: int) -> Synced:
    old = {prompt.name: prompt for prompt in held}
    staying = [prompt for prompt in prompts if prompt.name in old]
    return Synced(
        revision=revision,
        added=len(prompts) - len(staying),
        changed=sum(prompt != old[prompt.name] for prompt in staying),
        removed=len(held) - len(staying),
    )


@app.command("import")
def import_prompts(
    name: Name,
    source: Source,
    encoding: shared.Encoding = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Add or replace prompts, and leave the library's others."""
    prompts = _read_prompts(source, encoding, may_be_empty=False)
    with connect(server) as client:
        revision = client.library(name).put(prompts)
    result = {"name": name, "revision": revision, "imported": len(prompts)}
    report(as_json, result, f"Imported {counted(len(prompts), 'prompt')} into {name}")


def _read_prompts(source: str, encoding: str | None, *, may_be_empty: bool) -> list[Prompt]:
    with rereadable(source) as path:
        if (fields := read_export(path, "library", encoding)) is not None:
            with faults_of(path):
                prompts = from_export(fields)
        elif not os.path.isdir(path):
            raise file_error(file_name(path), "is not an export; give one, or a folder of Markdown")
        elif not (prompts := load_prompts(path, encoding=encoding)) and not may_be_empty:
            raise file_error(file_name(path), "holds no Markdown files; check the path")
    return prompts


@app.command()
def export(
    name: Name, file: shared.ExportFile = "-", server: StoreServer = DEFAULT_ADDRESS
) -> None:
    """Write a library as one JSON file."""
    with connect(server) as client:
        fields = exported(client.library(name))
    save_export(file, export_text("library", fields), counted(len(fields["prompts"]), "prompt"))


@app.command()
def match(
    name: Name,
    tags: shared.Tags = None,
    query: shared.PromptQuery = None,
    paths: shared.Paths = None,
    names: shared.PromptNames = None,
    byte_budget: shared.ByteBudget = DEFAULT_BYTE_BUDGET,
    whole_words: shared.WholeWords = False,
    chapters: shared.Chapters = False,
    exclude: shared.Exclude = None,
    max_names: shared.MaxNames = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Match tags, a request or files against a library."""
    require_something(tags, query, paths, names)
    with connect(server) as client:
        matched = client.library(name).match(
            tags or (),
            query,
            paths or (),
            names=names or (),
            byte_budget=byte_budget,
            whole_words=whole_words,
            chapters=chapters,
            exclude=exclude or (),
            max_names=max_names,
        )
    print_match(matched, byte_budget, as_json)


@app.command()
def remove(
    name: Name,
    prompts: Annotated[list[str], argument("PROMPT", "The prompts.")],
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Delete some prompts for good."""
    with connect(server) as client:
        revision = client.library(name).remove(prompts)
    report(as_json, {"revision": revision}, f"Removed {counted(len(set(prompts)), 'prompt')}")


@app.command()
def delete(name: Name, as_json: JsonFlag = False, server: StoreServer = DEFAULT_ADDRESS) -> None:
    """Delete a whole library for good."""
    with connect(server) as client:
        report(as_json, {"revision": client.library(name).delete()}, f"Deleted {name}")
