//! Has a shell commit in a worktree of its own, and lands that: `land_a_task IMAGE`.

use std::error::Error;
use std::io::{self, Write};

use cofferdam::{Method, Sandbox, State};

fn main() -> Result<(), Box<dyn Error>> {
    let image = std::env::args().nth(1).ok_or("name an image")?;
    let task = Sandbox::new(".", image).worktree("greet").detach(["sh"])?;
    task.stop()?;
    task.resume()?;
    task.send(
        "echo hello >greeting; git add .; git commit -m Greet; exit",
        None,
    )?;
    task.wait(&[State::Exited], None)?;

    let mut stdout = io::stdout();
    writeln!(stdout, "{}", task.logs()?.join("\n"))?;
    for file in task.diff()?.files {
        writeln!(stdout, "changed: {}", file.path)?;
    }
    writeln!(
        stdout,
        "landed on {}",
        task.merge(Method::Squash, false)?.into
    )?;
    task.remove_worktree(false)?;
    Ok(())
}
