import pytest

from ctxsvc.prompts.markdown import OPENING_LENGTH, opening_text, sections


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_section_runs_to_the_next_heading_as_high(end):
    parts = ["🙂\u2028\n\n", "# A\nx\n", "### B\n\n", "C\n---\ny\n\n", "D\n===\nz"]
    intro, a, b, c, d = (part.replace("\n", end) for part in parts)
    content = intro + a + b + c + d
    found = [(s.title, s.level, content[s.start : s.end]) for s in sections(content)]
    assert found == [("A", 1, a + b + c), ("B", 3, b), ("C", 2, c), ("D", 1, d)]


@pytest.mark.parametrize(
    ("content", "titles"),
    [
        ("```\n# no\n```\n~~~\n# no\n~~~\n# Yes", ["Yes"]),
        ("````md\n```\n# no\n```\n````\n# Yes", ["Yes"]),
        ("```\n# never closed", []),
        ("    # code\n\n> # quoted\n\n#hashtag\n\n<!--\n\n# hidden\n-->", []),
        ("<rules>\n# Yes\n</rules>\n---\n<example>\n```\n\n# no\n```\n</example>", ["Yes"]),
        ("\ufeff## **Use** `a_b` &amp; [links](x) \\* ##", ["Use a_b & links *"]),
        ('# <a id="x"></a>List<T> in [C#][c]\n\n[c]: /c', ["List<T> in C#"]),
    ],
)
def test_titles(content, titles):
    assert [section.title for section in sections(content)] == titles


@pytest.mark.parametrize(
    ("content", "opening"),
    [
        ("# T\n\nFirst *real*\r\nline.\n\nSecond.", "First real line."),
        ("[![build](b.svg)](ci)\n\n<!-- c -->\n\n[TOC]\n\n```\nx\n```\n\nText.", "Text."),
        ("- [Contents](#c)\n\n|a|\n|-|\n|b|\n\n> [!NOTE]\n> Beta.\n\nText.", "Text."),
        ("<role>\nYou review code.\n</role>", "You review code."),
        ("# T\n- Use tabs\n- Be kind", "Use tabs"),
        ("# Only a title", ""),
    ],
)
def test_opening_text(content, opening):
    assert opening_text(content) == opening


def test_a_long_opening_is_cut_between_words_where_there_are_any():
    text = opening_text("sevens " * 1000)
    assert OPENING_LENGTH - 7 <= len(text) <= OPENING_LENGTH
    assert text.endswith(" sevens…")
    assert opening_text("語" * 1000) == "語" * (OPENING_LENGTH - 1) + "…"
