//! Completes a command line for the shell, with the sandboxes' names and branches as they are now.

use std::io;

use clap::{Arg, Command};
use clap_complete::env::{CompleteEnv, Shells};
use clap_complete::{ArgValueCandidates, CompletionCandidate, Shell};
use cofferdam_git::Workspace;
use cofferdam_store::Folders;
use cofferdam_supervisor::Sandboxes;

/// The shell's script sets it, when it calls us back.
const VARIABLE: &str = "COFFERDAM_COMPLETE";
const NAMING_VERBS: [&str; 15] = [
    "attach",
    "checkpoints",
    "diff",
    "exec",
    "logs",
    "merge",
    "net",
    "path",
    "resume",
    "rm",
    "send",
    "stop",
    "sync",
    "undo",
    "wait",
];

/// If the shell is asking, this process ends here.
pub(crate) fn answer(command: fn() -> Command) {
    let with_names = |arg: Arg| match arg.get_id().as_str() {
        "name" | "names" => arg.add(ArgValueCandidates::new(names)),
        _ => arg,
    };
    let of_verb = |verb: Command| {
        if NAMING_VERBS.contains(&verb.get_name()) {
            verb.mut_args(with_names)
        } else {
            verb
        }
    };
    CompleteEnv::with_factory(|| command().mut_subcommands(of_verb))
        .var(VARIABLE)
        .complete();
}

pub(crate) fn script(shell: Shell, to: &mut Vec<u8>) -> io::Result<()> {
    let shells = Shells::builtins();
    let completer = shells
        .completer(&shell.to_string())
        .ok_or(io::ErrorKind::Unsupported)?;
    completer.write_registration(VARIABLE, "cofferdam", "cofferdam", "cofferdam", to)?;
    if shell == Shell::Zsh {
        // From a file in `fpath`, it is loaded by the first Tab, which must be answered too.
        to.extend(b"[[ $funcstack[1] != _cofferdam ]] || _clap_dynamic_completer_cofferdam\n");
    }
    Ok(())
}

fn names() -> Vec<CompletionCandidate> {
    let all = Folders::of_user().map(|folders| Sandboxes::new(folders).list());
    let repository = Workspace::around(".".as_ref())
        .ok()
        .and_then(|it| it.repository);
    let ours = repository.map(|it| it.worktrees()).unwrap_or_default();
    // A sandbox can name its branch, and a shell may insert the word as it is.
    let is_plain = |word: &String| {
        word.chars()
            .all(|c| c.is_alphanumeric() || "-_./".contains(c))
    };
    let words = all.into_iter().flatten().flatten().flat_map(|status| {
        let branch = status
            .branch
            .filter(|it| is_plain(it) && ours.contains(&status.worktree));
        branch.into_iter().chain([status.name.to_string()])
    });
    words.map(CompletionCandidate::new).collect()
}
