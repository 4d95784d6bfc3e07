//! A command on a terminal of its own, or in a pane of a private tmux.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use crate::{Finish, Scratch};

/// The limit only keeps a broken test from hanging.
#[track_caller]
fn await_text(wanted: &str, shown: impl Fn() -> String) -> String {
    let limit = Instant::now() + Duration::from_secs(120);
    loop {
        let text = shown();
        if text.contains(wanted) {
            return text;
        }
        assert!(
            Instant::now() < limit,
            "{wanted:?} never showed in:\n{text}"
        );
        thread::sleep(Duration::from_millis(20));
    }
}

pub struct Pty {
    pub child: Child,
    master: File,
    slave: OwnedFd,
    output: Arc<Mutex<Vec<u8>>>,
    first_modes: String,
}

impl Pty {
    /// It has 24 rows and 80 columns, and is the command's controlling terminal.
    pub fn spawn(command: &Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let slave = rustix::fs::open(name, flags.into(), rustix::fs::Mode::empty()).unwrap();
        termios::tcsetwinsize(
            &master,
            Winsize {
                ws_row: 24,
                ws_col: 80,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        let first_modes = modes(&slave);
        let end = || slave.try_clone().unwrap();
        let child = crate::under(&["setsid", "--ctty"], command)
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn();

        let (master, output) = (File::from(master), Arc::new(Mutex::new(Vec::new())));
        let (mut reader, seen) = (master.try_clone().unwrap(), output.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                seen.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self {
            child: child.unwrap(),
            master,
            slave,
            output,
            first_modes,
        }
    }

    pub fn send(&self, keys: impl AsRef<[u8]>) {
        (&self.master).write_all(keys.as_ref()).unwrap();
    }

    /// Waits for text, and returns all output so far.
    #[track_caller]
    pub fn expect(&self, wanted: &str) -> String {
        await_text(wanted, || {
            String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
        })
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize {
            ws_row: rows,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        termios::tcsetwinsize(&self.master, size).unwrap();
    }

    pub fn has_its_first_modes(&self) -> bool {
        modes(&self.slave) == self.first_modes
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

fn modes(terminal: &OwnedFd) -> String {
    format!("{:?}", termios::tcgetattr(terminal).unwrap())
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One pane that runs bash in the scratch space's `work`, with `cofferdam` on its PATH.
pub struct Pane<'a>(&'a Scratch);

impl<'a> Pane<'a> {
    pub fn open(scratch: &'a Scratch) -> Self {
        let pane = Self(scratch);
        let folder = std::path::Path::new(scratch.cofferdam(&[]).get_program())
            .parent()
            .unwrap()
            .display()
            .to_string();
        let shell = format!(
            "PATH={}:$PATH PS1='ready> ' exec bash --norc",
            shlex::try_quote(&folder).unwrap()
        );
        pane.tmux(&["new-session", "-d", "-x", "200", "-y", "50", &shell]);
        pane.expect("ready>");
        pane
    }

    #[track_caller]
    pub fn tmux(&self, args: &[&str]) -> String {
        self.command().args(args).ok()
    }

    fn command(&self) -> Command {
        let mut tmux = self.0.command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.path("tmux.sock"));
        tmux
    }

    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", "--", line]);
        self.tmux(&["send-keys", "Enter"]);
    }

    /// Waits for text, and returns the screen.
    #[track_caller]
    pub fn expect(&self, wanted: &str) -> String {
        await_text(wanted, || self.tmux(&["capture-pane", "-p", "-J"]))
    }
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        self.command().arg("kill-server").finish();
    }
}
