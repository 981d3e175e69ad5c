"""Markdown tables whose rows appear as they are measured."""

FIRST_WIDTH = 24


class Table:
    def __init__(self, title: str, *columns: str) -> None:
        self.widths = [FIRST_WIDTH, *map(len, columns[1:])]
        print(f"\n### {title}\n")
        self.row(*columns)
        self.row("-" * FIRST_WIDTH, *(":".rjust(width, "-") for width in self.widths[1:]))

    def row(self, first: str, *rest: str) -> None:
        cells = [cell.rjust(width) for cell, width in zip(rest, self.widths[1:], strict=True)]
        print("|", " | ".join([first.ljust(FIRST_WIDTH), *cells]), "|", flush=True)


def ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f}x" if theirs > 0 else "-"
