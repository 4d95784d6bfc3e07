//! What each key of `top` asks for.

use cofferdam_supervisor::{Concern, Status};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::board::Board;

const PAGE: usize = 10;

/// The words are a verb and its arguments.
pub(super) enum Order {
    /// It gets the terminal.
    InFront(Vec<String>),
    Behind(Vec<String>),
    Quit,
}

/// Each names its sandbox, since the list may change while the user thinks.
pub(super) enum Dialog {
    Prompt {
        name: String,
        text: String,
    },
    Question {
        text: String,
        answers: Vec<(char, Vec<String>)>,
    },
}

#[derive(Default)]
pub(super) struct Controls {
    pub(super) shows_diff: bool,
    /// In lines of the diff.
    pub(super) scroll: usize,
    pub(super) dialog: Option<Dialog>,
    /// What the last verb said.
    pub(super) message: String,
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

impl Controls {
    pub(super) fn press(&mut self, key: KeyEvent, board: &mut Board) -> Option<Order> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c') && self.dialog.take().is_none())
                .then_some(Order::Quit);
        }
        if let Some(dialog) = self.dialog.take() {
            return self.answer(dialog, key.code);
        }
        self.message.clear();
        match key.code {
            KeyCode::Char('q') => return Some(Order::Quit),
            KeyCode::Up | KeyCode::Char('k') => (self.scroll, ()) = (0, board.step(-1)),
            KeyCode::Down | KeyCode::Char('j') => (self.scroll, ()) = (0, board.step(1)),
            KeyCode::Tab | KeyCode::Char('d') => self.shows_diff = !self.shows_diff,
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll += PAGE,
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll = self.scroll.saturating_sub(PAGE),
            code => return self.act(code, &board.chosen()?),
        }
        None
    }

    fn act(&mut self, code: KeyCode, status: &Status) -> Option<Order> {
        let (name, shown) = (status.name.as_str(), crate::rows::label(status));
        let ask = |text: String, answers: &[(char, &[&str])]| {
            let answers = answers
                .iter()
                .map(|(key, verb)| (*key, words(verb)))
                .collect();
            Some(Dialog::Question { text, answers })
        };
        self.dialog = match code {
            KeyCode::Enter => return Some(Order::InFront(words(&["attach", name]))),
            KeyCode::Char('r') => return Some(Order::Behind(words(&["resume", "--detach", name]))),
            KeyCode::Char('s') => Some(Dialog::Prompt {
                name: name.into(),
                text: String::new(),
            }),
            KeyCode::Char('m') => ask(
                format!("Merge {shown}? y yes, s squash, r rebase"),
                &[
                    ('y', &["merge", name]),
                    ('s', &["merge", "--squash", name]),
                    ('r', &["merge", "--rebase", name]),
                ],
            ),
            KeyCode::Char('u') => ask(
                format!("Put {shown} back to its last checkpoint? y yes"),
                &[('y', &["undo", name])],
            ),
            KeyCode::Char('x') => ask(format!("Stop {shown}? y yes"), &[('y', &["stop", name])]),
            KeyCode::Char('a') => {
                let refused = status
                    .attention
                    .iter()
                    .find(|it| it.kind == Concern::Refused);
                let Some(host) = refused.and_then(|it| it.host.as_deref()) else {
                    self.message = format!("{shown} has no refused host");
                    return None;
                };
                ask(
                    format!("Let {shown} reach {host}? y yes, r for reading only"),
                    &[
                        ('y', &["net", "allow", "--name", name, "--", host]),
                        ('r', &["net", "allow", "--read", "--name", name, "--", host]),
                    ],
                )
            }
            _ => None,
        };
        None
    }

    fn answer(&mut self, dialog: Dialog, code: KeyCode) -> Option<Order> {
        let (name, mut text) = match dialog {
            Dialog::Prompt { name, text } => (name, text),
            Dialog::Question { answers, .. } => {
                let chosen = answers
                    .into_iter()
                    .find(|(key, _)| code == KeyCode::Char(*key));
                return chosen.map(|(_, verb)| Order::Behind(verb));
            }
        };
        match code {
            KeyCode::Esc => return None,
            KeyCode::Enter => return Some(Order::Behind(words(&["send", "--", &name, &text]))),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Char(typed) => text.push(typed),
            _ => {}
        }
        self.dialog = Some(Dialog::Prompt { name, text });
        None
    }

    /// Outside a prompt, its letters would be taken for keys.
    pub(super) fn paste(&mut self, pasted: &str) {
        if let Some(Dialog::Prompt { text, .. }) = &mut self.dialog {
            text.push_str(&pasted.replace("\r\n", "\n").replace('\r', "\n"));
        }
    }
}
