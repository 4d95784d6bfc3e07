//! Tells a kill for want of memory from any other.

use std::io;
use std::time::Duration;

use cofferdam_wire::{Stream, message};

/// Where the two versions of cgroups count them.
const COUNTERS: [&str; 2] = [
    "/sys/fs/cgroup/memory.events",
    "/sys/fs/cgroup/memory/memory.oom_control",
];

/// How many of the container's processes the kernel has killed for memory.
pub(crate) fn kills() -> u64 {
    let count = |text: String| {
        text.lines()
            .find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
    };
    COUNTERS
        .iter()
        .find_map(|path| count(std::fs::read_to_string(path).ok()?))
        .unwrap_or(0)
}

/// An agent lives on when the compiler that it started is killed, so no exit status tells of that.
pub(crate) async fn watch(mut news: Stream) -> io::Result<()> {
    let mut known = kills();
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        if std::mem::replace(&mut known, kills()) < known {
            message::send(&mut news, &()).await?;
        }
    }
}
