//! Commands that run under other commands, or in the background.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal};

/// `command`, started by a program such as `setsid`, with the same variables and folder.
pub fn under(starter: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(starter[0]);
    outer
        .args(&starter[1..])
        .arg(command.get_program())
        .args(command.get_args());
    outer.env_clear().envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    if let Some(folder) = command.get_current_dir() {
        outer.current_dir(folder);
    }
    outer
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

/// A command whose stdin stays open. It is killed when this is dropped.
pub struct Background(pub Child);

impl Background {
    /// Returns once the command has printed a line.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_ne!(line, "", "it ended before it printed a line");
        Self(child)
    }

    /// Closes its stdin, and waits for its exit status.
    pub fn status(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
