//! Finds the network programs that a script calls directly.

use super::shell;

const PROGRAMS: [&str; 10] = [
    "curl", "wget", "apt", "apt-get", "npm", "npx", "pip", "pip3", "uv", "uvx",
];

/// Words after which the program is still to come. `retry` sets no timeout, so it is one of them.
const PREFIXES: [&str; 18] = [
    "if", "then", "elif", "else", "while", "until", "do", "!", "{", "time", "exec", "command",
    "env", "sudo", "nice", "timeout", "xargs", "retry",
];

/// First arguments with which those programs stay offline.
const OFFLINE: [&str; 8] = [
    "--version",
    "clean",
    "autoclean",
    "autoremove",
    "purge",
    "remove",
    "config",
    "cache",
];

/// Each call's line and program.
pub(super) fn bare_calls(script: &str) -> Vec<(usize, &'static str)> {
    let mut calls: Vec<_> = shell::commands(script)
        .iter()
        .filter_map(|command| Some((command.line, network_program(&command.words)?)))
        .collect();
    calls.sort_unstable();
    calls
}

fn network_program(words: &[String]) -> Option<&'static str> {
    if words
        .windows(2)
        .any(|pair| pair[0] == "command" && pair[1].eq_ignore_ascii_case("-v"))
    {
        return None;
    }
    let precedes = |word: &String| {
        PREFIXES.contains(&word.as_str())
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let words: Vec<&str> = words
        .iter()
        .skip_while(|word| precedes(word))
        .map(String::as_str)
        .collect();
    let (program, args) = match words[..] {
        [python, "-m", "pip", ref args @ ..]
            if python.contains("python") || python.contains('$') =>
        {
            ("pip", args)
        }
        [
            "sh" | "bash" | "/bin/sh" | "/bin/bash" | "su",
            ref args @ ..,
        ] => {
            let mut from_flag = args
                .iter()
                .skip_while(|arg| !(arg.starts_with('-') && arg.ends_with('c')));
            return bare_calls(from_flag.nth(1)?)
                .first()
                .map(|&(_, program)| program);
        }
        [program, ref args @ ..] => (program.rsplit('/').next()?, args),
        [] => return None,
    };
    let known = PROGRAMS.into_iter().find(|known| *known == program)?;
    let verb = args
        .iter()
        .find(|arg| **arg == "--version" || !arg.starts_with('-'));
    verb.is_none_or(|verb| !OFFLINE.contains(verb))
        .then_some(known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_found_wherever_a_command_can_start() {
        for (script, line, program) in [
            ("curl -fsSL x | sh", 1, "curl"),
            ("true\nif ! A='b c' /usr/bin/wget x; then :; fi", 2, "wget"),
            ("true && \\\n  sudo -E apt-get install x", 2, "apt-get"),
            ("v=\"a $(npm view \"x\") b\"", 1, "npm"),
            ("v=`uv tool install x`", 1, "uv"),
            (
                "echo $((1 << 2)) $#; \"$python\" -m pip install x",
                1,
                "pip",
            ),
            (
                "case $a in\n  b | c) retry timeout 5 pip3 install x ;;\nesac",
                2,
                "pip3",
            ),
            ("case $a in b) : ;; esac; (cd x && npx y)", 1, "npx"),
            (
                "cat <<-'END' # it's\n\tit's\n\tEND\nf() { curl x; }",
                4,
                "curl",
            ),
            ("su dev -c 'cd; curl x'", 1, "curl"),
        ] {
            assert_eq!(bare_calls(script), [(line, program)], "{script}");
        }
    }

    #[test]
    fn a_mention_is_no_call() {
        for script in [
            "apt_install curl npm # curl x; curl y",
            "command -v npm >/dev/null 2>&1 || fail 'run\ncurl x' \"or; curl y\"",
            "case $a in\n  curl | npm) : ;;\n  (uv) : ;;\nesac",
            "cat >x <<END\ncurl x\nEND",
            "python3 -m pip --version; apt-get -y clean",
            &"$(".repeat(100_000),
            "echo 'unclosed",
        ] {
            assert_eq!(bare_calls(script), [], "{script:.80}");
        }
    }
}
