"""Turns a screen from `tmux capture-pane -e`, on stdin, into an SVG picture."""

import html
import re
import sys
from dataclasses import dataclass, replace

WIDTH, HEIGHT, MARGIN = 8, 17, 12
PAPER, INK = "#1b1d23", "#d8dbe2"
BASIC = ["#1b1d23", "#ee6f73", "#8fcb7d", "#e8c170", "#6aaef0", "#c68ae0", "#5fc4cc", "#d8dbe2", "#6f7683"]


@dataclass(frozen=True)
class Pen:
    ink: str = INK
    paper: str = PAPER
    bold: bool = False
    dim: bool = False
    inverse: bool = False


def indexed(number: int) -> str:
    if number < 16:
        return BASIC[number if number < 9 else number - 8]
    if number >= 232:
        return "#" + f"{8 + 10 * (number - 232):02x}" * 3
    levels = [(number - 16) // step % 6 for step in (36, 6, 1)]
    return "#" + "".join(f"{level and 55 + 40 * level:02x}" for level in levels)


def changed(pen: Pen, codes: list[int]) -> Pen:
    while codes:
        match codes:
            case [38 | 48 as code, 2, red, green, blue, *codes]:
                colour = f"#{red:02x}{green:02x}{blue:02x}"
            case [38 | 48 as code, 5, number, *codes]:
                colour = indexed(number)
            case [code, *codes]:
                colour = indexed(code % 10 + 8 * (code >= 90)) if code % 10 < 8 else ""
        if code == 0:
            pen = Pen()
        elif code in (1, 2, 22):
            pen = replace(pen, bold=code == 1, dim=code == 2)
        elif code in (7, 27):
            pen = replace(pen, inverse=code == 7)
        elif code // 10 in (3, 9):
            pen = replace(pen, ink=colour or INK)
        elif code // 10 in (4, 10):
            pen = replace(pen, paper=colour or PAPER)
    return pen


def drawn(text: str, pen: Pen, column: int, row: int) -> str:
    ink, paper = (pen.paper, pen.ink) if pen.inverse else (pen.ink, pen.paper)
    x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
    box = f'<rect x="{x}" y="{y}" width="{len(text) * WIDTH}" height="{HEIGHT}" fill="{paper}"/>' * (paper != PAPER)
    style = ' font-weight="bold"' * pen.bold + ' opacity=".6"' * pen.dim
    # Each word is given its width, so that the columns hold in any font.
    return box + "".join(
        f'<text x="{x + word.start() * WIDTH}" y="{y + HEIGHT - 4}" textLength="{len(word[0]) * WIDTH}"'
        f' fill="{ink}"{style}>{html.escape(word[0])}</text>'
        for word in re.finditer(r"\S+(?: \S+)*", text)
    )


def main() -> None:
    pen, shapes, columns = Pen(), [], 0
    lines = sys.stdin.read().splitlines()
    for row, line in enumerate(lines):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if text:
                shapes.append(drawn(text, pen, column, row))
                column += len(text)
            else:
                pen = changed(pen, [int(code or 0) for code in codes.split(";")])
        columns = max(columns, column)
    size = f'width="{columns * WIDTH + 2 * MARGIN}" height="{len(lines) * HEIGHT + 2 * MARGIN}"'
    font = 'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>')
    print(f'<rect {size} rx="8" fill="{PAPER}"/>', *filter(None, shapes), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
