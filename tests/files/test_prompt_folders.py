import os

import pytest
import yaml

from ctxsvc.adapters.files.prompts import load_prompts
from ctxsvc.errors import InvalidArgument
from ctxsvc.prompts.prompt import Prompt
from tests.shared_data import DATA, needs_samples


@pytest.fixture
def load(saved):
    def one(content):
        (prompt,) = load_prompts(saved(content, "a.md").parent)
        return prompt

    return one


def names(folder):
    return [prompt.name for prompt in load_prompts(folder)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.filterwarnings("ignore::UnicodeWarning")
def test_front_matter_and_body(load, encoding):
    body = "# Bills\n\nText.\n\n---\n\n## Refunds\n"
    text = f"---\nname: café\nsummary: Money\npriority: 7\n---\n\n{body}"
    expected = Prompt("café", body, summary="Money", chapters=["Bills", "Refunds"], priority=7)
    assert load(text.replace("\n", "\r\n").encode(encoding)) == expected


@pytest.mark.parametrize(
    ("written", "summary"),
    [
        ("yes", "yes"),
        ("1.10", "1.10"),
        ("*.py files", "*.py files"),
        ("Use when: testing", "Use when: testing"),
        ("Fix #12 in C# with # marks", "Fix #12 in C# with # marks"),
        ("Rules  # a comment", "Rules"),
        ("[WIP] {x} @you", "[WIP] {x} @you"),
        ("'It's fine'", "It's fine"),
        ("'It''s fine' # a comment", "It's fine"),
        ('"Quoted" at first', '"Quoted" at first'),
        ('"Hi \\ud83d\\ude42"', "Hi 🙂"),
        ("“Curly”", "Curly"),
        (">-\n  two\n  # lines: here", "two # lines: here"),
        ("|\n\ttabbed", "tabbed"),
        ("wrapped\nwith no indent", "wrapped with no indent"),
        ("\non the next line\nowner: me", "on the next line"),
        ("*shared", "From an anchor"),
        ("", "Opening."),
        ("null", "Opening."),
    ],
)
def test_descriptions_as_they_were_meant(load, written, summary):
    entries = f"x: &shared From an anchor\nglobs: *.ts\ndescription: {written}\nname: 007"
    prompt = load(f"---\n{entries}\nmeta:\n  name: inner\n---\nOpening.")
    assert (prompt.name, prompt.summary, prompt.content) == ("007", summary, "Opening.")


@pytest.mark.parametrize(
    ("entries", "priority"),
    [
        ("alwaysApply: true\npriority: 2", 10),
        ('always_apply: "True" # on', 10),
        ("alwaysApply: 'false'", 5),
        ("Priority:08 #high", 8),
        ("  priority: '3'", 3),
        ("priority: high", 7),
        ("", 5),
    ],
)
def test_priorities(load, entries, priority):
    prompt = load(f"---\n{entries}\n---\nText")
    assert (prompt.priority, prompt.content) == (priority, "Text")


@pytest.mark.parametrize(
    "entry", ["priority: 0", "priority: 50", "priority: 2.5", "priority: P1", "inclusion: often"]
)
def test_another_tools_value_is_ignored_with_a_warning(saved, tmp_path, entry):
    saved(f"---\n{entry}\n---\nText", "a.md")
    saved("---\npriority: 7\n---\nText", "b.md")
    with pytest.warns(UserWarning, match=rf"a\.md: {entry.split(':')[0]} is .* ignored"):
        assert [prompt.priority for prompt in load_prompts(tmp_path)] == [5, 7]


def test_aliases_are_never_expanded(load):
    bomb = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(40))
    deep = "[" * 5000
    prompt = load(f"---\nk0: &k0 x\n{bomb}deep: {deep}\nname: safe\ndescription: *k40\n---\nText")
    assert prompt.name == "safe"
    assert len(prompt.summary) < 100


@pytest.mark.parametrize(
    "text",
    [
        "---\n\nJust text.\n",
        "---\n# Title\n---\nText",
        "<!-- A note -->\n---\nText\n\n---\n",
        "---\n{{ template }}\n---\nText",
        "---\nSome prose: here.\n\nMore.\n\n---\nText",
        "---\nNote: be kind\n---\nText",
        "---\n# Card\n\nName: Rex\nA dog.\n\n---\n",
    ],
)
def test_a_rule_is_not_front_matter(load, text):
    prompt = load(text)
    assert (prompt.name, prompt.content) == ("a", text)


@pytest.mark.parametrize("entry", ["", "description: Short\n"])
@pytest.mark.parametrize(
    "body", ["# Title\n\nText\n", "# Title\n\nText\n\n---\nMore\n", "## Part\nText\n\n---\nMore\n"]
)
def test_front_matter_left_open(load, entry, body):
    prompt = load(f"---\nname: open\n{entry}\n{body}")
    assert (prompt.name, prompt.content) == ("open", body)


@pytest.mark.parametrize(
    "top",
    [
        "<!-- A licence -->\n---\nname: 007\ndescription: Hi 🙂\npriority: 7",
        "<!--\ntwo\n-->\n\n<!-- lint -->\n\n---\nname: 007\ndescription: Hi 🙂\npriority: 7",
        '---\n{"name":"007","description":"Hi \\ud83d\\ude42","priority":7,"alwaysApply":null}',
        '---json\n{\n\t"x": {"name": [1]},\n\t"name": "007", "summary": "Hi 🙂", "priority": 7,\n}',
        "---\n{name: 007, description: Hi 🙂, priority: high}",
    ],
)
def test_front_matter_after_a_comment_or_in_braces(load, top):
    assert load(f"{top}\n---\nText") == Prompt("007", "Text", summary="Hi 🙂", priority=7)


def test_toml_front_matter(load):
    prompt = load('+++\nname = "b"\ndescription = "Bills"\nalwaysApply = true\n+++\n\nText')
    assert prompt == Prompt("b", "Text", summary="Bills", priority=10)


def test_capitalised_keys_that_give_no_field(load):
    assert load("---\nTags: a\nAuthor: Y\n---\nText").content == "Text"


@pytest.mark.parametrize("value", ['"a" "priority": 7', "[" * 40 + "]" * 40])
def test_broken_json_front_matter_names_the_file(load, value):
    with pytest.raises(InvalidArgument, match=r"a\.md: has front matter that is not valid JSON"):
        load(f'---\n{{"name": {value}}}\n---\nText')


@pytest.mark.parametrize("end", ["", "color: red\n", "color: red\n\n"])
@pytest.mark.parametrize(
    "rest", ["## When\nAlways.", '<example>\nuser: "hi"\n</example>\n\n## When\nAlways.']
)
def test_a_heading_in_a_wrapped_description(load, rest, end):
    prompt = load(f"---\nname: rev\ndescription: Reviews.\n\n{rest}\n{end}---\nText")
    assert prompt == Prompt("rev", "Text", summary=" ".join(["Reviews.", *rest.split()]))


def test_rules_and_front_matter_beside_a_skill_are_prompts(saved, tmp_path):
    saved("---\nname: top\n---\nText", "SKILL.md")
    saved("Text", "forms.md")
    saved("退款需要三天".encode("gbk"), "notes/zh.md")
    assert names(tmp_path) == ["top"]

    saved("---\nalwaysApply: true\n---\nText", "always.mdc")
    saved("---\ndescription: Style\n---\nText", "rules/style.md")
    for name in ["pdf/SKILL.md", "pdf/plain.mdc", "pdf/reference.md"]:
        saved("Text", name)
    with pytest.warns(UserWarning, match=r"left out forms\.md, notes/zh\.md, as supporting"):
        assert names(tmp_path) == ["top", "always", "pdf", "pdf/plain", "rules/style"]


def test_a_prompt_in_another_encoding_is_not_lost_even_beside_a_skill(saved, tmp_path):
    saved("Text", "SKILL.md")
    saved("---\nname: a\n---\nВозврат денег".encode("cp1251"), "a.md")
    with pytest.warns(UnicodeWarning, match=r"a\.md: is not Unicode"):
        assert len(load_prompts(tmp_path)) == 2
    assert load_prompts(tmp_path, encoding="cp1251")[1].content == "Возврат денег"


def test_which_files_are_prompts(saved, tmp_path):
    wanted = [".claude/skills/pdf/SKILL.md", ".cursor/rules/a.mdc", "B.MD", "c.x.markdown"]
    unwanted = [".claude/skills/pdf/forms.md", ".claude/skills/pdf/more/x.md", "notes.txt"]
    unwanted += [".git/a.md", "node_modules/p/a.md", "env/pyvenv.cfg", "env/lib/a.md"]
    unwanted += ["._B.md", ".#B.md", "B.md~", ".B.md.swp", "~$B.md"]
    for name in [*unwanted, *wanted, "skill.md"]:
        saved("Text", name)
    os.mkfifo(tmp_path / "pipe.md")
    assert names(tmp_path) == ["pdf", ".cursor/rules/a", "B", "c.x", "skill"]
    assert names(tmp_path / ".claude/skills/pdf") == ["pdf"]


def test_links_are_followed_once(saved, tmp_path):
    root = saved("Text", "root/z/real.md").parents[1]
    saved("Text", "outside/shared.md")
    saved("Text", "beside.md")
    links = {"a": "z", "a.md": "z/real.md", "z/loop": "..", "up": "..", "team": "../outside"}
    for name, target in (links | {"self.md": "self.md", "broken.md": "gone"}).items():
        (root / name).symlink_to(target)
    assert names(root) == ["team/shared", "z/real"]


def test_clashing_names_fall_back_to_paths(saved, tmp_path):
    for name in ["a.md", "a.mdc", "one/pdf/SKILL.md", "two/pdf/SKILL.md"]:
        saved("Text", name)
    for name in ["x.md", "y.md"]:
        saved("---\nname: same\n---\n", name)
    assert names(tmp_path) == ["a.md", "a.mdc", "one/pdf", "two/pdf", "x", "y"]


def test_what_is_not_a_folder(saved, tmp_path):
    with pytest.raises(InvalidArgument, match="does not exist"):
        load_prompts(tmp_path / "gone")
    with pytest.raises(InvalidArgument, match="is not a folder"):
        load_prompts(saved("Text"))


@needs_samples
def test_a_real_collection_loads_and_agrees_with_yaml():
    paths = sorted((DATA / "prompts").rglob("*.md"))
    prompts = load_prompts(DATA / "prompts")
    assert len({prompt.name for prompt in prompts}) == len(paths) == 184
    for path, prompt in zip(paths, prompts, strict=True):
        text = path.read_text(encoding="utf-8")
        assert prompt.summary
        assert text.endswith(prompt.content)
        if text.startswith("---"):
            entries = yaml.safe_load(text[3:].split("\n---")[0])
            assert not prompt.content.startswith("---")
            assert prompt.summary == " ".join(
                (entries.get("description") or prompt.summary).split()
            )


@pytest.mark.parametrize(
    "front",
    [
        "---\nglobs: *.py,**/*.{ts,tsx}\n---",
        "---\napplyTo: '*.py, **/*.{ts,tsx}' # code\n---",
        "---\napplyTo: ['*.py', \"**/*.{ts,tsx}\"]\n---",
        '---\nglobs: "*.py", "**/*.{ts,tsx}"\n---',
        '---\nglobs: [\n  "*.py",\n  "**/*.{ts,tsx}",\n]\n---',
        '---\npaths:\n  - "*.py"  # scripts\n  # the web\n  - **/*.{ts,tsx}\n---',
        "---\nglobs:\n- *.py\n- '**/*.{ts,tsx}'\napplyTo: []\n---",
        "---\napplyTo: >-\n  *.py,\n  **/*.{ts,tsx}\nglobs: null\n---",
        '---\n{"tags": ["x"], "globs": ["*.py", "**/*.{ts,tsx}"]}\n---',
        '+++\nglobs = ["*.py", "**/*.{ts,tsx}"]\n+++',
    ],
)
def test_globs_in_each_spelling(load, front):
    assert load(f"{front}\nText").globs == ("*.py", "**/*.{ts,tsx}")


@pytest.mark.parametrize(
    ("name", "entry", "priority", "manual"),
    [
        ("SKILL.md", "disable-model-invocation: true", 5, True),
        ("SKILL.md", "disable-model-invocation: false", 5, False),
        ("a.md", "trigger: manual", 5, True),
        ("a.md", "trigger: always_on", 10, False),
        ("a.md", "trigger: model_decision", 5, False),
        (".github/copilot-instructions.md", "", 10, False),
        ("a.md", "inclusion: always", 10, False),
        ("a.md", "inclusion: manual", 5, True),
        (".kiro/steering/a.md", "", 10, False),
        (".kiro/steering/a.md", "inclusion: auto", 5, False),
        (".kiro/steering/a.md", "inclusion: fileMatch\nfileMatchPattern: '*.py'", 5, False),
        ("docs/copilot-instructions.md", "", 5, False),
    ],
)
def test_when_a_rule_applies(saved, tmp_path, name, entry, priority, manual):
    file = saved(f"---\n{entry}\n---\nText", name)
    for source in tmp_path, file.parent, file:
        (prompt,) = load_prompts(source)
        assert (prompt.priority, prompt.manual, prompt.content) == (priority, manual, "Text")


@pytest.mark.parametrize(
    "entry", ["alwaysApply: ?", "disable-model-invocation: maybe", "globs: {1..99999}"]
)
def test_a_bad_rule_names_its_file_and_key(load, entry):
    with pytest.raises(InvalidArgument, match=rf"a\.md: {entry.partition(':')[0]}"):
        load(f"---\n{entry}\n---\nText")


@pytest.mark.parametrize("value", ['["*.ts", "*.tsx"]', "'*.ts,*.tsx'", "\n  - '*.ts'\n  - *.tsx"])
def test_kiros_pattern_gives_the_globs(load, value):
    prompt = load(f"---\ninclusion: fileMatch\nfileMatchPattern: {value}\n---\nText")
    assert prompt.globs == ("*.ts", "*.tsx")


@pytest.mark.parametrize(
    "front",
    [
        "---\ntriggers:\n- k8s\n- pull request\ndescription: Ships.\nwhen_to_use: On Fridays\n---",
        "---\ndescription: Ships.\nwhen-to-use: >\n  On Fridays\ntriggers: [k8s,pull request]\n---",
        '---\n{"description": "Ships. On Fridays", "triggers": ["k8s", "pull request"]}\n---',
        '+++\nwhen_to_use = "Ships. On Fridays"\ntriggers = ["k8s", "pull request"]\n+++',
    ],
)
def test_a_skills_triggers_and_when_to_use(load, front):
    prompt = load(f"{front}\nText")
    assert (prompt.summary, prompt.triggers) == ("Ships. On Fridays", ("k8s", "pull request"))
