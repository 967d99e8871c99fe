"""What pages are made of: figures and tables, each of which a reader can save."""

from collections.abc import Sequence
from dataclasses import dataclass

from zicheck.outputs.sections import Section
from zicheck.report.chart import Chart


@dataclass(frozen=True)
class Figure:
    name: str  # of its element, and of the saved file
    title: str
    caption: str
    charts: Sequence[Chart]
    height: int = 320  # in pixels; a chart with many named rows grows past it
    menu: Sequence[str] = ()  # to choose among the charts


@dataclass(frozen=True)
class Field:
    """A table's field that is more than text."""

    text: str = ""
    link: str = ""
    tone: str = ""
    genes: Sequence[tuple[int, str]] = ()  # rows of the gene table and names, before the text


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]  # a leading "<" marks a column of text
    rows: Sequence[Sequence[str | Field]]
    notes: Sequence[str] = ()
    minor: Sequence[str] = ()  # the headings that a narrow screen omits

    @classmethod
    def of(cls, section: Section, minor: Sequence[str] = ()) -> "Table":
        return cls(section.title, section.header, section.rows, section.notes, minor)

    @property
    def classes(self) -> list[str]:
        return [
            "text" * name.startswith("<") + " minor" * (name in self.minor) for name in self.header
        ]
