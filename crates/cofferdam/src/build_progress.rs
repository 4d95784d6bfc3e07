//! Shows a build's events on stderr: as a live line per Feature, as plain lines, or as JSON lines.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cofferdam_diagnostic::printable;
use cofferdam_image::Event;
use cofferdam_launch::flags::Style;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::output;

pub(crate) struct Progress {
    style: Style,
    live: Mutex<Option<ProgressBar>>,
}

impl Progress {
    pub(crate) fn new(style: Style, as_json: bool) -> Self {
        let can_redraw = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let style = match style {
            Style::Auto if as_json => Style::Json,
            Style::Auto | Style::Live if can_redraw => Style::Live,
            Style::Auto | Style::Live => Style::Steps,
            style => style,
        };
        Self {
            style,
            live: Mutex::new(None),
        }
    }

    pub(crate) fn show(&self, event: &Event) {
        match (self.style, event) {
            (Style::Json, _) => output::json_notice(event),
            (Style::Live, Event::Output { .. } | Event::Cached | Event::Pulled { .. }) => {
                if let Some(line) = self.live().as_ref() {
                    line.set_message(printable(&text(event)));
                }
            }
            (Style::Live, Event::Toolchains { summary }) => {
                self.finish(true);
                output::notice(summary);
            }
            (Style::Live, _) => self.start(event),
            (_, Event::Pulled { .. }) | (Style::None, _) | (Style::Steps, Event::Output { .. }) => {
            }
            (_, Event::Output { .. } | Event::Cached) => {
                output::notice(format_args!("  {}", text(event)))
            }
            _ => output::notice(text(event)),
        }
    }

    fn live(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, event: &Event) {
        self.finish(true);
        let line = ProgressBar::new_spinner().with_prefix(printable(&text(event)));
        if let Ok(style) =
            ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg:.dim}")
        {
            line.set_style(style);
        }
        line.enable_steady_tick(Duration::from_millis(100));
        *self.live() = Some(line);
    }

    /// Replaces the live line with a lasting one.
    pub(crate) fn finish(&self, succeeded: bool) {
        let Some(line) = self.live().take() else {
            return;
        };
        line.finish_and_clear();
        let outcome = match succeeded {
            false => "failed".to_owned(),
            true if line.message() == text(&Event::Cached) => line.message(),
            true => format!("{:.1} s", line.elapsed().as_secs_f32()),
        };
        output::notice(format_args!("{}: {outcome}", line.prefix()));
    }
}

fn text(event: &Event) -> String {
    match event {
        Event::Waiting => "waiting for another build of the same image".into(),
        Event::Toolchains { summary } => summary.clone(),
        Event::Downloading { features } => format!("downloading {}", features.join(", ")),
        Event::Pulling { image } => format!("pulling {image}"),
        Event::Pulled { done, total: 0 } => HumanBytes(*done).to_string(),
        Event::Pulled { done, total } => {
            let bar = "#"
                .repeat(usize::try_from(done.min(total).saturating_mul(20) / total).unwrap_or(0));
            format!("[{bar:20}] {} of {}", HumanBytes(*done), HumanBytes(*total))
        }
        Event::BaseStep { instruction } => format!("base: {instruction:.60}"),
        Event::Installing {
            feature,
            number,
            total,
        } => format!("[{number}/{total}] installing {feature}"),
        Event::Cached => "cached".into(),
        Event::Output { line } => line.clone(),
        Event::Pushing { image } => format!("pushing {image}"),
    }
}
