"""Sections as terminal text. All of it is `Text`, so markup in a name is never read as such."""

import io
from collections.abc import Iterable

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from zicheck.outputs.answers import Tone
from zicheck.outputs.names import printable
from zicheck.outputs.sections import Section

MAX_WIDTH = 110
_COLOURS = {Tone.GOOD: "cyan", Tone.UNSURE: "", Tone.WARNING: "yellow", Tone.BAD: "red", None: ""}


def terminal_text(sections: Iterable[Section], width: int = 100, colour: bool = False) -> str:
    page = io.StringIO()
    console = Console(
        file=page,
        width=max(20, min(width, MAX_WIDTH)),
        color_system="standard" if colour else None,
        force_terminal=False,
        force_jupyter=False,
    )
    for section in sections:
        _print_section(console, section)
        console.print()
    return "\n".join(line.rstrip() for line in page.getvalue().rstrip().split("\n")) + "\n"


def _print_section(console: Console, section: Section) -> None:
    if section.title:
        console.print(Text(printable(section.title), f"bold {_COLOURS[section.tone]}"))
    parts: list[Text | Table] = [Text(printable(line)) for line in section.lines]
    parts += _table(section, console.width - 2) if section.rows else []
    parts += [Text.assemble((f"{name}: ", "bold"), printable(text)) for name, text in section.items]
    parts += [Text(printable(note), "dim") for note in section.notes]
    for part in parts:
        console.print(Padding(part, (0, 0, 0, 2), expand=False))
    if section.command:
        console.print(Text(f"  {printable(section.command)}"), soft_wrap=True)


def _table(section: Section, width: int) -> list[Text | Table]:
    """A table, or a line for each row where the terminal would have to break its numbers."""
    names = [name.removeprefix("<") for name in section.header]
    rows = [[printable(field) for field in row] for row in section.rows]
    longest_word = [
        max(map(len, " ".join([name, *(row[i] for row in rows if i < len(row)), "-"]).split()))
        for i, name in enumerate(names)
    ]
    if sum(longest_word) + 2 * len(names) > width:
        labelled = [[*map(" ".join, zip(names[1:], row[1:], strict=False))] for row in rows]
        return [
            Text(f"{row[0]}: {'; '.join(fields)}")
            for row, fields in zip(rows, labelled, strict=True)
            if fields
        ]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name, marked, least in zip(names, section.header, longest_word, strict=True):
        justify = "left" if marked.startswith("<") else "right"
        table.add_column(Text(name), justify=justify, overflow="fold", min_width=least)  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*map(Text, row))
    return [table]
