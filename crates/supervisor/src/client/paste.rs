//! Brings the clipboard's image in when the user presses the key for it. The sandbox cannot ask.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_spec::HOME;
use cofferdam_store::Confined;
use cofferdam_store::child::Child;

/// In the sandbox's home. Profiles name it too.
const FOLDER: &str = ".pasted";
const DEADLINE: Duration = Duration::from_secs(5);
const MAX_IMAGE: usize = 32 << 20;
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
const ON_A_MAC: &str = r#"file=$(mktemp) || exit
osascript - "$file" >/dev/null <<'END' && cat "$file"
on run arguments
  set picture to the clipboard as «class PNGf»
  write picture to (open for access POSIX file (item 1 of arguments) with write permission)
end run
END
rm "$file""#;

#[derive(Clone)]
pub(super) struct Paster {
    pub(super) home: PathBuf,
    /// As [`crate::Plan::paste`].
    pub(super) keys: String,
}

impl Paster {
    /// What to type in place of this input, if it pastes an image.
    pub(super) fn answer(&self, input: &[u8]) -> Option<String> {
        let image = is_paste_key(input).then(clipboard)??;
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!("pasted-{}.png", time.as_millis());
        let placed = Confined::open(&self.home)
            .and_then(|home| home.put(format!("{FOLDER}/{name}"), &image, 0o600));
        placed.or_log("bring a pasted image in")?;
        let path = format!("{HOME}/{FOLDER}/{name}");
        Some(self.keys.replace("${path}", &path))
    }
}

/// Ctrl+V alone, in any of its codes; or the empty paste that a terminal makes of an image.
fn is_paste_key(input: &[u8]) -> bool {
    const CONTROL: u32 = 4;
    const LOCKS: u32 = 64 | 128;
    let is_kittys = || {
        let body = str::from_utf8(input)
            .ok()?
            .strip_prefix("\x1b[")?
            .strip_suffix('u')?;
        let (key, state) = body.split_once(';')?;
        let held: u32 = state.strip_suffix(":1").unwrap_or(state).parse().ok()?;
        Some(key.split(':').next() == Some("118") && held.checked_sub(1)? & !LOCKS == CONTROL)
    };
    matches!(input, b"\x16" | b"\x1b[27;5;118~" | b"\x1b[200~\x1b[201~")
        || is_kittys() == Some(true)
}

fn clipboard() -> Option<Vec<u8>> {
    let has = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let readers = [
        (cfg!(target_os = "macos"), ON_A_MAC),
        (has("WAYLAND_DISPLAY"), "exec wl-paste --type image/png"),
        (
            has("DISPLAY"),
            "exec xclip -selection clipboard -t image/png -o",
        ),
    ];
    readers
        .into_iter()
        .filter(|(fits, _)| *fits)
        .find_map(|(_, script)| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", script]).current_dir("/");
            let read = Child::new(shell, DEADLINE).limit(MAX_IMAGE).run();
            // Some owners of the clipboard answer any question with their text.
            Some(read.or_log("read the clipboard")?.stdout).filter(|it| it.starts_with(PNG))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_key_itself_pastes() {
        for key in [
            "\x16",
            "\x1b[118;5u",
            "\x1b[118::86;133:1u",
            "\x1b[27;5;118~",
        ] {
            assert!(is_paste_key(key.as_bytes()), "{key:?}");
        }
        for other in [
            "v",
            "\x1b[118;5:3u",
            "\x1b[118;7u",
            "\x1b[?5u",
            "\x1b[200~\x16\x1b[201~",
        ] {
            assert!(!is_paste_key(other.as_bytes()), "{other:?}");
        }
    }
}
