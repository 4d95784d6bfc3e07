//! What the process table shows for this program, and how it starts itself.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// This program, to be started under `name`.
pub(crate) fn own_command(name: impl AsRef<OsStr>) -> Command {
    // On Linux this works even if an upgrade has replaced our file.
    let own = if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    };
    let mut command = Command::new(own.unwrap_or_else(|_| "cofferdam".into()));
    command.arg0(name);
    command
}

/// Takes `name` as argv[0] and `comm`. Only an exec can change the first, so this program starts
/// over.
pub(crate) fn assume(name: &str) {
    let mut args = std::env::args_os();
    if args.next().is_some_and(|current| current != name) {
        // If this or the next call fails, the name is all that is lost.
        let _ = own_command(name).args(args).exec();
    }
    #[cfg(target_os = "linux")]
    let _ = std::ffi::CString::new(name).map(|name| rustix::thread::set_name(&name));
}
