//! Feature entrypoints, the probe of the user's shell, and the lifecycle commands.

use std::collections::BTreeSet;
use std::ffi::OsString;

use cofferdam_devcontainer::config::{Hook, Lifecycle, Probe, Sourced, host_variables};
use cofferdam_spec::{Step, When};
use cofferdam_trust::Privilege;
use cofferdam_wire::GUEST_PATH;

use super::Decision;
use crate::config::Text;

/// Of the scripts that are searched for what needs root.
const MAX_SCRIPT_BYTES: usize = 2 << 20;

impl Decision<'_, '_> {
    pub(super) fn steps(&mut self, entrypoints_as_root: bool) {
        for Sourced { origin, value } in self.merged.all(|metadata| &metadata.entrypoint) {
            let commands = vec![vec![
                "/bin/sh".into(),
                "-c".into(),
                self.text("entrypoint", value, origin).into(),
            ]];
            let label = format!("the entrypoint of {origin}");
            let as_root =
                entrypoints_as_root && self.judge.ask(Privilege::RootEntrypoint, value, origin);
            self.result.steps.push(Step {
                label,
                when: When::Start,
                as_root,
                optional: true,
                commands,
            });
        }
        self.check_user();
        self.probe("userEnvProbe", When::Start);
        let first_hook = self.result.steps.len();
        for hook in Hook::ALL {
            // A create hook often adds to the shell's start-up files.
            if hook == Hook::PostStart && self.result.steps.len() > first_hook {
                self.probe("userEnvProbe, after the create commands", When::Create);
            }
            for Sourced { origin, value } in self.merged.hooks(hook) {
                self.hook(hook, value, origin);
            }
        }
        let is_anything_withheld = self.is_anything_withheld();
        for step in &mut self.result.steps {
            step.optional |= is_anything_withheld;
        }
    }

    /// Only the container can tell whether the account exists.
    fn check_user(&mut self) {
        const FIND: &str = r#"while IFS=: read -r name rest; do [ "$name" != "$0" ] || exit 0; done </etc/passwd
            echo "the image has no such account" >&2; exit 1"#;
        let is_named = |user: &&String| *user != "root" && user.parse::<u32>().is_err();
        let Some(user) = self.result.setup.user.as_ref().filter(is_named) else {
            return;
        };
        let label = format!("looking up the user {user}");
        let commands = vec![["/bin/sh", "-c", FIND, user].map(OsString::from).into()];
        self.result.steps.push(Step {
            label,
            when: When::Create,
            as_root: false,
            optional: true,
            commands,
        });
    }

    fn probe(&mut self, label: &str, when: When) {
        let flags = match self.merged.probe() {
            _ if self.result.setup.user.is_none() => return,
            Probe::None => return,
            Probe::LoginShell => "-lc",
            Probe::InteractiveShell => "-ic",
            Probe::LoginInteractiveShell => "-lic",
        };
        let kept = self.result.setup.env.iter().map(|(name, _)| name.as_str());
        let commands = vec![
            [GUEST_PATH, "probe", flags]
                .into_iter()
                .chain(kept)
                .map(OsString::from)
                .collect(),
        ];
        self.result.steps.push(Step {
            label: label.into(),
            when,
            as_root: false,
            optional: true,
            commands,
        });
    }

    fn hook(&mut self, hook: Hook, lifecycle: &Lifecycle, origin: &str) {
        let (written, commands) = (
            format!("{} {}", hook.property(), serde_json::json!(lifecycle)),
            lifecycle.commands(),
        );
        if commands.is_empty() {
            return;
        }
        let reads_host = commands
            .iter()
            .flatten()
            .any(|word| !host_variables(word).is_empty());
        let may_read_host = reads_host && self.judge.ask(Privilege::HostVariable, &written, origin);
        let words = BTreeSet::from_iter(commands.iter().flatten().flat_map(|it| self.words(it)));
        let is_root = matches!(self.result.setup.user.as_deref(), Some("root" | "0"));
        let as_root = is_root
            && needs_root(&words)
            && self.judge.ask(Privilege::RootCommand, &written, origin);
        if !as_root && (words.contains("sudo") || words.contains("/usr/bin/sudo")) {
            self.result.limits.sudo |= self.judge.ask(Privilege::Sudo, &written, origin);
        }
        let variables = &self.configuration.variables;
        let expand = |word: &String| {
            if may_read_host {
                self.granted_text(word)
            } else {
                variables.expand(word)
            }
        };
        let label = format!("{} of {origin}", hook.property());
        // It is often a server, which an editor leaves running in a terminal.
        let is_awaited = hook != Hook::PostAttach
            || self.merged.last(|metadata| metadata.wait_for.as_deref()) == Some(hook.property());
        let starter = if is_awaited {
            &[][..]
        } else {
            &[GUEST_PATH, "background", hook.property()]
        };
        let folder = self.folder.to_string_lossy();
        let start = [
            starter,
            &["/bin/sh", "-c", r#"cd -- "$0" && exec "$@""#, &folder],
        ]
        .concat();
        let command = |argv: &Vec<String>| {
            start
                .iter()
                .map(OsString::from)
                .chain(argv.iter().map(expand).map(OsString::from))
                .collect()
        };
        let when = match hook {
            Hook::OnCreate | Hook::UpdateContent | Hook::PostCreate => When::Create,
            Hook::PostStart => When::Start,
            Hook::PostAttach => When::Run,
        };
        let commands = commands.iter().map(command).collect();
        self.result.steps.push(Step {
            label,
            when,
            as_root,
            optional: !is_awaited,
            commands,
        });
    }

    /// Those of the text, and of the project's scripts that it names.
    fn words(&self, text: &str) -> BTreeSet<String> {
        let words = |text: &str| -> BTreeSet<String> {
            let code = text
                .lines()
                .filter(|line| !line.trim_start().starts_with('#'));
            code.flat_map(|line| line.split(|c: char| c.is_whitespace() || ";&|()`'\"".contains(c)))
                .map(str::to_owned)
                .collect()
        };
        let location = &self.configuration.location;
        let script = |word: &String| {
            let path = location
                .own(&location.folder.join(self.through_links(word.as_ref())))
                .ok()?;
            let size = usize::try_from(path.metadata().ok()?.len()).ok()?;
            let read = self.script_bytes.get().saturating_add(size);
            self.script_bytes
                .set(Some(read).filter(|read| *read <= MAX_SCRIPT_BYTES)?);
            Text::read(&path)
                .ok()
                .map(|text| text.as_str().to_owned())
                .filter(|text| text.starts_with("#!") || word.ends_with("sh"))
        };
        let named = words(&self.configuration.variables.expand(text));
        let scripts = named.iter().filter_map(script);
        let called = Vec::from_iter(scripts.flat_map(|text| words(&text)));
        named.into_iter().chain(called).collect()
    }
}

/// Most commands that run as root elsewhere only work on the project, and are better run as the user.
fn needs_root(words: &BTreeSet<String>) -> bool {
    const PROGRAMS: &str = "addgroup adduser apk apt apt-get dnf dpkg groupadd ldconfig locale-gen microdnf \
        pacman service update-alternatives update-ca-certificates useradd usermod yum zypper";
    const PLACES: [&str; 6] = [
        "/etc/",
        "/opt/",
        "/usr/local/bin",
        "/usr/local/share",
        "/usr/share/",
        "/var/",
    ];
    let has = |word: &str| words.contains(word);
    let is_place = |word: &String| {
        PLACES
            .iter()
            .any(|it| word.trim_start_matches('>').starts_with(it))
    };
    let is_global =
        ["npm", "yarn"].into_iter().any(has) && ["-g", "--global", "global"].into_iter().any(has);
    PROGRAMS.split(' ').any(has)
        || is_global
        || (has("corepack") && has("enable"))
        || words.iter().any(is_place)
}
