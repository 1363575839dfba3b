"""Solves every bundled example, and writes gallery.md and its pictures. Run `make gallery`."""

from pathlib import Path

import stlguide

DOCS, EXAMPLES = Path(__file__).parent, Path(stlguide.__file__).parent / "examples"
OPENING = """\
# Gallery

Every bundled example, solved with default settings. To run one yourself:

```sh
stlguide example pendulum
stlguide solve pendulum.toml
```

[The picture](cli.md#the-picture) explains the colours. The `paper-*` scenes come from Varnai and
Dimarogonas, and the `stlpy-*` scenarios from Kurtz and Lin's stlpy.
`make gallery` writes this page.
"""
ENTRY = """\
## {name}

{summary}

![The solution of {name}](pictures/{name}.svg)

<details><summary>{name}.toml</summary>

```toml
{text}```

</details>
"""


def place(path: Path) -> tuple[int, str]:
    """The paper's examples come first, and stlpy's last."""
    return path.stem.startswith("stlpy") - path.stem.startswith("paper"), path.stem


if __name__ == "__main__":
    paths, entries = sorted(EXAMPLES.glob("*.toml"), key=place), []
    for path in paths:
        solution = stlguide.solve(stlguide.load(path))
        print(path.stem, "solved" if solution.solved else "NOT SOLVED")
        stlguide.save_picture(solution, DOCS / "pictures" / f"{path.stem}.svg")
        summary, text = path.read_text("utf-8").split("\n", 1)
        entries.append(ENTRY.format(name=path.stem, summary=summary.lstrip("# "), text=text))
    index = " ·\n".join(f"[{path.stem}](#{path.stem})" for path in paths) + "\n"
    (DOCS / "gallery.md").write_text("\n".join([OPENING, index, *entries]), "utf-8")
