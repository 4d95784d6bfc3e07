//! Draws `top`. Whatever a sandbox wrote goes into cells, and never to the terminal as it is.

use cofferdam_diagnostic::printable;
use cofferdam_supervisor::{State, Status};
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table, TableState, Wrap};

use super::board::{Board, Pane};
use super::keys::{Controls, Dialog};
use crate::rows::{Cells, label};

/// From this width on, an agent's 80 columns fit beside the list. Below it they go underneath.
const WIDE: u16 = 140;
const KEYS: [(&str, &str); 9] = [
    ("↵", "attach"),
    ("s", "send"),
    ("d", "diff"),
    ("a", "allow"),
    ("m", "merge"),
    ("u", "undo"),
    ("x", "stop"),
    ("r", "resume"),
    ("q", "quit"),
];

pub(super) fn draw(frame: &mut Frame<'_>, board: &Board, controls: &mut Controls) {
    let (statuses, chosen, whole) = (board.statuses(), board.chosen(), frame.area());
    let (note, colour) = note(controls, chosen.as_ref(), whole.width.into());
    let rows = note
        .chars()
        .count()
        .div_ceil(usize::from(whole.width.saturating_sub(8)).max(1))
        .clamp(1, 4);
    let [body, foot, keys] =
        Layout::vertical([Fill(1), Length(rows.try_into().unwrap_or(1)), Length(1)]).areas(whole);
    let (layout, border) = if whole.width >= WIDE {
        (
            Layout::horizontal([Fill(1), Length((whole.width / 2).max(81))]),
            Borders::LEFT | Borders::TOP,
        )
    } else {
        let height = u16::try_from(statuses.len() + 1).unwrap_or(u16::MAX);
        (
            Layout::vertical([Length(height.min(body.height * 2 / 5)), Fill(1)]),
            Borders::TOP,
        )
    };
    let [list, side] = layout.areas(body);
    frame.render_stateful_widget(
        table(&statuses),
        list,
        &mut TableState::new().with_selected(board.place()),
    );

    let kind = if controls.shows_diff {
        "diff"
    } else {
        "screen"
    };
    let title = chosen
        .map(|it| format!(" {}: {kind} ", label(&it)))
        .unwrap_or_default();
    let block = Block::new()
        .borders(border)
        .title(title.bold())
        .border_style(Color::DarkGray);
    let inner = block.inner(side);
    frame.render_widget(block, side);
    match &board.pane {
        Pane::Screen(transcript) => copy_screen(transcript.terminal(), inner, frame.buffer_mut()),
        Pane::Empty(text) => {
            frame.render_widget(Paragraph::new(text.dim()).wrap(Wrap::default()), inner)
        }
        Pane::Diff(lines) => {
            controls.scroll = controls
                .scroll
                .min(lines.len().saturating_sub(inner.height.into()));
            let shown = lines.iter().skip(controls.scroll).take(inner.height.into());
            let coloured = |(text, colour): &(String, Option<u8>)| {
                Line::styled(
                    text.replace('\t', "    "),
                    colour.map_or(Color::Reset, Color::Indexed),
                )
            };
            frame.render_widget(Paragraph::new(Vec::from_iter(shown.map(coloured))), inner);
        }
    }
    frame.render_widget(Paragraph::new(note).fg(colour).wrap(Wrap::default()), foot);
    let help = KEYS
        .iter()
        .flat_map(|(key, does)| [key.bold(), Span::from(format!(" {does}  ")).dim()]);
    frame.render_widget(Line::from_iter(help), keys);
}

/// The open dialog, or what a verb said, or what the chosen sandbox wants.
fn note(controls: &Controls, chosen: Option<&Status>, width: usize) -> (String, Color) {
    let (text, colour) = match &controls.dialog {
        Some(Dialog::Question { text, .. }) => {
            (format!("{text}; any other key for no"), Color::Cyan)
        }
        Some(Dialog::Prompt { text, .. }) => {
            let end = String::from_iter(
                text.chars()
                    .skip(text.chars().count().saturating_sub(2 * width)),
            );
            (format!("Send (Esc cancels): {end}▏"), Color::Cyan)
        }
        None if !controls.message.is_empty() => (controls.message.clone(), Color::Reset),
        None => (
            chosen
                .and_then(|it| Some(it.attention.first()?.detail.clone()))
                .unwrap_or_default(),
            Color::Yellow,
        ),
    };
    (printable(&text).replace(['\n', '\t'], " "), colour)
}

fn table(statuses: &[Status]) -> Table<'static> {
    let cells = |status: &Status| {
        let Cells {
            state,
            age,
            ahead,
            uncommitted,
            ports,
            attention,
        } = Cells::of(status);
        [
            label(status),
            state,
            age,
            ahead,
            uncommitted,
            ports,
            printable(&attention),
        ]
    };
    let heading = [
        "NAME",
        "STATE",
        "FOR",
        "AHEAD",
        "DIRTY",
        "PORTS",
        "ATTENTION",
    ];
    let texts = Vec::from_iter(statuses.iter().map(cells));
    let width = |at: usize| {
        let longest = texts
            .iter()
            .map(|row| row[at].chars().count())
            .fold(heading[at].len(), usize::max);
        if at == heading.len() - 1 {
            Fill(1)
        } else {
            Length(longest.min(22).try_into().unwrap_or(0))
        }
    };
    let widths = Vec::from_iter((0..heading.len()).map(width));
    let rows = texts.into_iter().zip(statuses).map(|(texts, status)| {
        let colour = match status.state {
            _ if !status.attention.is_empty() => Color::Yellow,
            State::Idle => Color::Green,
            State::Exited => Color::DarkGray,
            _ => Color::Reset,
        };
        Row::new(texts).fg(colour)
    });
    Table::new(rows, widths)
        .header(Row::new(heading).bold())
        .row_highlight_style(Modifier::REVERSED)
}

/// Where it does not fit, blank rows go first, and then the top.
fn copy_screen(terminal: &avt::Terminal, area: Rect, buffer: &mut Buffer) {
    let mut rows = Vec::from_iter(terminal.screen().visible_rows());
    let is_blank = |row: &avt::Row| row.chars().all(|c| c == ' ');
    while rows.pop_if(|row| is_blank(row)).is_some() {}
    if rows.len() > area.height.into() {
        rows.dedup_by(|one, other| is_blank(one) && is_blank(other));
    }
    let hidden = rows.len().saturating_sub(area.height.into());
    for (y, row) in (area.top()..).zip(&rows[hidden..]) {
        for (x, cell) in (area.left()..area.right()).zip(row.cells()) {
            let text = cell.char().to_string();
            if cell.width() > 0 && printable(&text) == text {
                buffer.set_stringn(x, y, text, (area.right() - x).into(), style(cell.pen()));
            }
        }
    }
}

fn style(pen: &avt::Pen) -> Style {
    let colour = |colour| match colour {
        Some(avt::Color::Indexed(number)) => Color::Indexed(number),
        Some(avt::Color::RGB(it)) => Color::Rgb(it.r, it.g, it.b),
        None => Color::Reset,
    };
    let marks = [
        (pen.is_bold(), Modifier::BOLD),
        (pen.is_faint(), Modifier::DIM),
        (pen.is_inverse(), Modifier::REVERSED),
    ];
    let marks = marks
        .into_iter()
        .filter_map(|(is_set, mark)| is_set.then_some(mark));
    Style::new()
        .fg(colour(pen.foreground()))
        .bg(colour(pen.background()))
        .add_modifier(marks.collect())
}
