//! `cofferdam top`

mod board;
mod keys;
mod view;

use std::io::{self, IsTerminal};
use std::process::{ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_supervisor::SandboxError;
use ratatui::DefaultTerminal;
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyEventKind,
};
use ratatui::crossterm::execute;
use rustix::event::{PollFd, PollFlags, poll};

use self::board::Board;
use self::keys::{Controls, Order};
use crate::context::Context;
use crate::{answers, output, process_name};

const TICK: Duration = Duration::from_millis(250);

/// Watch every sandbox on one live screen, and steer, merge or undo each with a key
#[derive(Debug, clap::Args)]
pub(crate) struct Top {}

impl Top {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let mut board = Board::new(context.sandboxes()?);
        if context.json {
            while !output::reader_has_gone() && output::loss().is_none() {
                if board.update() {
                    output::json(&answers::Listed {
                        sandboxes: board.statuses(),
                    });
                }
                thread::sleep(TICK);
            }
            return Ok(ExitCode::SUCCESS);
        }
        if !io::stdout().is_terminal() || !io::stdin().is_terminal() {
            return Err(SandboxError::NoTerminal.into());
        }
        thread::spawn(end_with_terminal);
        let shown = take_terminal().and_then(|mut terminal| show(&mut terminal, &mut board));
        leave_terminal();
        shown.map_err(SandboxError::Terminal)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Crossterm would read the end of a closed terminal's input for ever.
fn end_with_terminal() {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(&stdin, PollFlags::HUP)];
    if rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok()
        && watched[0].revents().contains(PollFlags::HUP)
    {
        signal_hook::low_level::exit(128 + signal_hook::consts::SIGHUP);
    }
}

fn take_terminal() -> io::Result<DefaultTerminal> {
    execute!(io::stdout(), EnableBracketedPaste)?;
    ratatui::try_init()
}

fn leave_terminal() {
    // The terminal may have gone.
    let _ = execute!(io::stdout(), DisableBracketedPaste, Show);
    let _ = ratatui::try_restore();
}

fn show(terminal: &mut DefaultTerminal, board: &mut Board) -> io::Result<()> {
    let (mut controls, (tell, told)) = (Controls::default(), mpsc::channel());
    let (mut is_stale, mut ticks) = (true, 0_u32);
    let ended = Arc::<AtomicBool>::default();
    for signal in [signal_hook::consts::SIGTERM, signal_hook::consts::SIGHUP] {
        signal_hook::flag::register(signal, ended.clone())?;
    }
    while !ended.load(Ordering::Relaxed) {
        is_stale |= board.update() | board.update_pane(controls.shows_diff);
        for text in told.try_iter() {
            (controls.message, is_stale) = (text, true);
            board.doubt();
        }
        // The times in the list move on.
        ticks = ticks.wrapping_add(1);
        if std::mem::take(&mut is_stale) || ticks % 4 == 0 {
            terminal.draw(|frame| view::draw(frame, board, &mut controls))?;
        }
        if !event::poll(if board.is_looking() { TICK / 10 } else { TICK })? {
            continue;
        }
        is_stale = true;
        let order = match event::read()? {
            Event::Key(key) if key.kind == KeyEventKind::Press => controls.press(key, board),
            Event::Paste(text) => {
                controls.paste(&text);
                None
            }
            _ => None,
        };
        match order {
            Some(Order::Quit) => break,
            Some(Order::InFront(args)) => {
                leave_terminal();
                let outcome = verb(&args)
                    .stderr(Stdio::piped())
                    .spawn()
                    .and_then(|it| it.wait_with_output());
                *terminal = take_terminal()?;
                controls.message = outcome.map_or_else(|error| error.to_string(), |it| words(&it));
            }
            Some(Order::Behind(args)) => {
                let (tell, name) = (tell.clone(), args[0].clone());
                controls.message = format!("{name}…");
                thread::spawn(move || {
                    let said = verb(&args)
                        .stdin(Stdio::null())
                        .output()
                        .map_or_else(|error| error.to_string(), |it| words(&it));
                    tell.send(if said.is_empty() {
                        format!("{name}: done")
                    } else {
                        said
                    })
                });
            }
            None => {}
        }
    }
    Ok(())
}

/// Each key runs a verb as the user would, so that the two cannot differ.
fn verb(args: &[String]) -> std::process::Command {
    let mut command = process_name::own_command("cofferdam");
    command.args(args).env_remove("COFFERDAM_LOG");
    command
}

fn words(output: &std::process::Output) -> String {
    let said = [&output.stdout[..], &output.stderr].concat();
    let lines = Vec::from_iter(
        String::from_utf8_lossy(&said)
            .lines()
            .map(|it| it.trim().trim_start_matches("cofferdam: ").to_owned()),
    );
    lines.join(". ")
}
