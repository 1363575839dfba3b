"""Runs the examples in the manual, each page in a folder that holds the bundled problems.

In order: a block that starts with the comment `NAME.toml` or `NAME.xml` is saved under that name, a
`python` block runs in the page's one namespace, and each `$ stlguide ...` line of a `console` block
is run and must not end in an error. Fence a block as `py` or `sh` to have it left alone.

The lines below a command, and a `text` block that is the next block after a `python` one, must be
what it prints. Times may differ, and other numbers by a thousandth.
"""

import io
import re
import runpy
import shlex
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import stlguide

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ stlguide (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
NAMED = re.compile(r"(?:#|<!--) (\S+\.(?:toml|xml))(?: -->)?\n")
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
TIME = re.compile(r"\btime [\d.]+ s\b")


def assert_prints(printed, shown):
    def parts(text):
        pieces = NUMBER.split(" ".join(TIME.sub("time", text).split()))
        return pieces[::2], [*map(float, pieces[1::2])]

    words, numbers = parts(shown)
    assert parts(printed) == (words, pytest.approx(numbers, 1e-3)), f"it prints:\n{printed}"


class Console(io.StringIO):
    def take(self):
        """What was printed since the last call."""
        printed = self.getvalue()
        self.seek(0)
        self.truncate()
        return printed


def script_of(page):
    """The page as a program, with each block at its own line numbers."""
    text, lines, before = page.read_text("utf-8"), [], ""
    for match in BLOCK.finditer(text):
        language, body = match.groups()
        code = []
        if language == "python":
            code = ["_printed()", *body.splitlines()]
        elif language == "text" and before == "python":
            code = [f"_assert_prints(_printed(), {body!r})"]
        elif name := NAMED.match(body):
            code = [f"__import__('pathlib').Path({name[1]!r}).write_text({body!r}, 'utf-8')"]
        elif language == "console":
            for command, shown in COMMAND.findall(body.replace("\\\n", "")):
                words = shlex.split(command, comments=True)
                code.append(f"_printed(); assert _main({words}) in (0, 1, 3)")
                code += [f"_assert_prints(_printed(), {shown!r})"] * bool(shown.strip())
        lines += [""] * (text.count("\n", 0, match.start()) - len(lines)) + code
        before = language
    return "\n".join(lines)


def label(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page).strip()], ids=label)
def test_the_examples_run_and_print_what_they_show(page, tmp_path, monkeypatch):
    from stlguide.cli import main

    shutil.copytree(Path(stlguide.__file__).parent / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / f"{page.stem}.md.py").write_text(script_of(page), "utf-8")
    with redirect_stdout(Console()) as console:
        given = {"_main": main, "_printed": console.take, "_assert_prints": assert_prints}
        runpy.run_path(str(script), given, "__main__")


@pytest.mark.parametrize(
    "block",
    [
        "```python\nprint('cost 2.1')\n```\n\nIt prints\n\n```text\ncost 2.2\n```\n",
        "```console\n$ stlguide solve paper-a.toml --time-limit 0\nSolved: cost 1\n```\n",
    ],
    ids=["python", "console"],
)
def test_stale_output_is_noticed(block, tmp_path, monkeypatch):
    (page := tmp_path / "page.md").write_text(block)
    with pytest.raises(AssertionError, match="it prints"):
        test_the_examples_run_and_print_what_they_show(page, tmp_path, monkeypatch)


def anchors(page):
    """Of its headings, as GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/make_api.py"
