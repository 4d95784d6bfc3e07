//! The steps that cofferdam itself puts before the user's command.

use std::ffi::OsString;
use std::path::Path;

use cofferdam_agent::Need;
use cofferdam_spec::{Step, When};
use cofferdam_wire::GUEST_PATH;

/// Its arguments are pairs of a program, and what needs it.
const CHECK_NEEDS: &str = r#"while [ $# -gt 0 ]; do
command -v "$1" >/dev/null || echo "cofferdam: $2 cannot run, since the image has no $1; add it with --apt or --toolchain"
shift 2; done"#;

fn shell(label: &str, when: When, script: &str, args: impl IntoIterator<Item = OsString>) -> Step {
    let command = ["/bin/sh", "-c", script].map(OsString::from);
    Step {
        label: label.into(),
        when,
        as_root: false,
        optional: true,
        commands: vec![command.into_iter().chain(args).collect()],
    }
}

/// It asks as any command would, so these names never reach a build.
pub(super) fn install_again(packages: Vec<String>) -> Option<Step> {
    let command = [GUEST_PATH, "reinstall"].map(String::from).into_iter();
    (!packages.is_empty()).then(|| Step {
        label: "installing packages again".into(),
        when: When::Create,
        as_root: false,
        optional: true,
        commands: vec![command.chain(packages).map(Into::into).collect()],
    })
}

pub(super) fn check_hooks() -> Step {
    shell(
        "checking git's hooks",
        When::Start,
        include_str!("hooks.sh"),
        [],
    )
}

pub(super) fn check_needs(mut needs: Vec<Need>) -> Option<Step> {
    needs.sort();
    needs.dedup_by(|one, other| one.program == other.program);
    let pairs = needs
        .iter()
        .flat_map(|it| [&it.program, &it.user])
        .map(Into::into);
    let args = ["sh".into()].into_iter().chain(pairs);
    (!needs.is_empty()).then(|| shell("checking your set-up", When::Create, CHECK_NEEDS, args))
}

pub(super) fn set_up(command: &str, top: &Path) -> Step {
    let script = r#"cd "$0" && exec /bin/sh -c "$1""#;
    Step {
        optional: false,
        ..shell(
            "the set-up command",
            When::Once,
            script,
            [top.into(), command.into()],
        )
    }
}
