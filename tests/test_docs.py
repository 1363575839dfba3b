"""Runs the examples in the manual, each page in a folder that holds the bundled problems.

In order: a `toml` block that starts with `# NAME.toml` is saved under that name, a `python` block
runs in the page's one namespace, and each `$ stlguide ...` line of a `console` block is run and
must not end in an error. Fence a block as `py` or `sh` to have it left alone.
"""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import stlguide

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """The page as a program, with each block at its own line numbers."""
    text, lines = page.read_text("utf-8"), []
    for match in BLOCK.finditer(text):
        language, body = match.groups()
        code = []
        if language == "python":
            code = body.splitlines()
        elif language == "toml" and (name := re.match(r"# (\S+\.toml)\n", body)):
            code = [f"__import__('pathlib').Path({name[1]!r}).write_text({body!r}, 'utf-8')"]
        elif language == "console":
            for command in re.findall(r"^\$ stlguide (.*)", body.replace("\\\n", ""), re.MULTILINE):
                code.append(f"assert _main({shlex.split(command, comments=True)}) in (0, 1, 3)")
        lines += [""] * (text.count("\n", 0, match.start(2)) - len(lines)) + code
    return "\n".join(lines)


def label(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page).strip()], ids=label)
def test_the_examples_run(page, tmp_path, monkeypatch):
    from stlguide.cli import main

    shutil.copytree(Path(stlguide.__file__).parent / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / f"{page.stem}.md.py").write_text(script_of(page), "utf-8")
    runpy.run_path(str(script), {"_main": main}, "__main__")


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
