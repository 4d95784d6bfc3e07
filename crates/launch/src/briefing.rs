//! What an agent is told about where it runs.

use std::path::PathBuf;

use cofferdam_spec::Name;
use cofferdam_spec::service::Services;
use cofferdam_wire::GUEST_PATH;
use cofferdam_wire::service::Part;

use crate::options::RunOptions;

pub(crate) fn briefing(
    name: &Name,
    options: &RunOptions,
    repositories: &[PathBuf],
    is_brokered: bool,
) -> String {
    let packages = if options.limits.sudo {
        format!(
            "`sudo` works. `{GUEST_PATH} install NAME...` installs the distribution's packages so that a new container gets them too."
        )
    } else {
        format!(
            "For the distribution's packages run `{GUEST_PATH} install NAME...`, not sudo or apt-get."
        )
    };
    let packages = match (options.no_install, options.limits.sudo) {
        (false, _) => packages,
        (true, true) => "`sudo` works.".to_owned(),
        (true, false) => "You cannot install the distribution's packages.".to_owned(),
    };
    let network = if is_brokered {
        format!(
            "- Connections go through a proxy with the user's rules. By default you can read from package sources and the repository's remotes, and reach nothing else. If one fails, `{GUEST_PATH} refused` says what was refused, \
             and the command with which the user can allow it. Ask for that, and do not work round it.\n\
             - Keys in your variables may be placeholders. They work as they are, for their own hosts.\n"
        )
    } else {
        String::new()
    };
    let others = String::from_iter(
        repositories
            .iter()
            .map(|it| format!("- You may work in the repository {} too.\n", it.display())),
    );
    format!(
        "# Your sandbox\n\n\
         You run in the cofferdam sandbox `{name}`, a container on the user's machine.\n\n\
         - You may edit the worktree, build, test and commit. Your commits reach the user's repository by themselves.\n\
         - The worktree and your home last. The rest of the user's files are not here, and some in the worktree are hidden or read-only on purpose.\n\
         - Install a project's dependencies as usual. {packages}\n\
         {others}{network}\
         - Only the user can run `cofferdam`. Ask them to start it again with `--mount PATH` for a file, `--show PATH` for a hidden one, `--secret` for a credential, \
         `--publish PORT` to see your server, or `--toolchain NAME` or `--apt PACKAGE` for a tool. \
         They can run one command as root with `cofferdam exec --name {name} --root COMMAND`.\n"
    )
}

/// The lines that follow, in a sandbox with services or a private engine.
pub(crate) fn of_services(name: &Name, services: &Services) -> String {
    let sides = services.all.iter().map(|it| &it.side);
    let (engines, others): (Vec<_>, Vec<_>) = sides.partition(|it| it.part == Part::Engine);
    let mut text = String::new();
    if !others.is_empty() {
        let names = Vec::from_iter(others.iter().map(|it| it.name.as_str())).join(", ");
        text += &format!(
            "- These services of the project's Compose files run already, for this sandbox alone: {names}. Reach each by its name. \
             The user can show you the output of one with `cofferdam logs {name} --service NAME`.\n"
        );
    }
    if !engines.is_empty() {
        text += "- `docker` works, on an engine of your own. Published ports are on localhost, and you can bind the worktree, your home and /tmp.\n";
    }
    text
}
