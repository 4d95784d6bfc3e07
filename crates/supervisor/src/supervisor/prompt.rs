//! Types a prompt into a detached command, and sees that an agent has taken it.

use std::time::Duration;

use cofferdam_diagnostic::printable;
use tokio::time::{Instant, sleep, timeout};

use super::shared::{Running, Shared};
use crate::console::Console;
use crate::error::SandboxError;
use crate::state::State;

const POLL: Duration = Duration::from_millis(50);
/// An agent with no hook for its start is ready once its screen has stood for this long.
const AT_REST: Duration = Duration::from_secs(2);
const TO_START: Duration = Duration::from_secs(120);
const TO_SHOW: Duration = Duration::from_secs(10);
/// Agents take an Enter that comes right after a paste for a part of it.
const BEFORE_ENTER: Duration = Duration::from_millis(200);
/// How long each Enter gets to bring the prompt's hook.
const TO_TAKE: [Duration; 3] = [
    Duration::from_secs(2),
    Duration::from_secs(5),
    Duration::from_secs(25),
];

pub(super) async fn send(
    shared: &Shared,
    running: &Running,
    text: &str,
) -> Result<(), SandboxError> {
    let name = || shared.plan.spec.name.clone();
    let _turn = running.prompt_turn.lock().await;
    let console = running
        .console
        .borrow()
        .clone()
        .filter(|it| !it.has_ended());
    let console = console.ok_or_else(|| SandboxError::NotDetached { name: name() })?;
    if !shared.plan.reports_state {
        console.paste(&plain(text)).await;
        console.press_enter().await;
        return Ok(());
    }
    if text.trim().is_empty() {
        return Err(SandboxError::BadPrompt {
            why: "the prompt is empty",
        });
    }
    let check = || match shared.journal.state() {
        _ if console.has_ended() => Err(SandboxError::NotRunning { name: name() }),
        State::NeedsInput => Err(SandboxError::DialogOpen { name: name() }),
        state => Ok(state),
    };
    if !await_prompt(&console, check).await? {
        return Err(SandboxError::NotTaken { name: name() });
    }

    let (text, mut taken) = (for_agent(text), running.prompts.subscribe());
    let (before, began) = (console.picture().await.0, Instant::now());
    console.paste(&text).await;
    // A menu that the user left open has no hook, and Enter would choose from it.
    while !shows(&before, &console.picture().await.0, &text) {
        check()?;
        if began.elapsed() > TO_SHOW {
            return Err(SandboxError::DialogOpen { name: name() });
        }
        sleep(POLL).await;
    }
    sleep(BEFORE_ENTER).await;
    for patience in TO_TAKE {
        check()?;
        console.press_enter().await;
        if timeout(patience, taken.changed()).await.is_ok() {
            return Ok(());
        }
    }
    Err(SandboxError::NotTaken { name: name() })
}

/// A turn may take any time. Returns false if the agent never got as far as its first prompt.
async fn await_prompt(
    console: &Console,
    check: impl Fn() -> Result<State, SandboxError>,
) -> Result<bool, SandboxError> {
    let (mut began, mut drawn) = (Instant::now(), (String::new(), Instant::now()));
    loop {
        let state = check()?;
        if matches!(state, State::Idle | State::Starting) {
            let (text, takes_pastes) = console.picture().await;
            // The hook of a start can come long before the first screen.
            let is_up = takes_pastes && text.contains(char::is_alphanumeric);
            if !is_up || text != drawn.0 {
                drawn = (text, Instant::now());
            }
            if is_up && (state == State::Idle || drawn.1.elapsed() > AT_REST) {
                return Ok(true);
            } else if began.elapsed() > TO_START {
                return Ok(false);
            }
        } else {
            began = Instant::now();
        }
        sleep(POLL).await;
    }
}

/// With no character that a terminal or a program would take for a key.
fn plain(text: &str) -> String {
    let text = cofferdam_store::text::without_bom(text).replace("\r\n", "\n");
    printable(text.trim_end_matches('\n'))
}

/// Agents take a first `/` or `!` for a command. The last space closes a list of completions.
fn for_agent(text: &str) -> String {
    let text = plain(text);
    let guard = if text
        .trim_start()
        .starts_with(['/', '!', '#', '$', '?', '&'])
    {
        "Text: "
    } else {
        ""
    };
    format!("{guard}{} ", text.trim())
}

/// Whether the screen has gained the text's start, its end, or the note that stands for a long one.
fn shows(before: &str, now: &str, text: &str) -> bool {
    const LENGTH: usize = 12;
    let letters = |text: &str| {
        Vec::from_iter(
            text.chars()
                .filter(|c| c.is_alphanumeric())
                .flat_map(char::to_lowercase),
        )
    };
    let (was, is, own) = (letters(before), letters(now), letters(text));
    let length = own.len().min(LENGTH);
    if length == 0 {
        return before != now;
    }
    let count = |screen: &[char], sign: &[char]| {
        screen.windows(sign.len()).filter(|it| *it == sign).count()
    };
    let signs = [
        &own[..length],
        &own[own.len() - length..],
        &letters("pasted"),
    ];
    signs
        .iter()
        .any(|sign| count(&is, sign) > count(&was, sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_holds_no_key_and_is_no_command() {
        assert_eq!(
            plain("\u{feff}a\r\nb\x1b[201~\x03\r\n"),
            "a\nb\\u{1b}[201~\\u{3}"
        );
        assert_eq!(for_agent(" !rm x"), "Text: !rm x ");
        assert_eq!(for_agent("see @a\n"), "see @a ");
    }

    #[test]
    fn only_a_new_copy_of_the_text_shows_that_it_was_typed() {
        assert!(shows("> go on\n>", "> go on\n│ > go\n│ on", "Go on"));
        assert!(shows(">", "> [Pasted text #1]", "one\ntwo"));
        assert!(!shows("> go on\n1. Yes", "> go on\n2. No", "go on"));
    }
}
