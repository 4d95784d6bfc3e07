//! `cofferdam net`

use std::collections::BTreeSet;
use std::process::ExitCode;

use cofferdam_broker::log::{self, Entry, Verdict};
use cofferdam_broker::{Access, Permit, Policy, Rule};
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_launch::flags::parse_all;
use cofferdam_spec::Name;
use cofferdam_supervisor::Port;

use crate::context::Context;
use crate::{answers, output};

/// Show a sandbox's connections, or let it reach more
#[derive(Debug, clap::Args)]
pub(crate) struct Net {
    /// The sandbox [default: this worktree's]
    #[arg(long, global = true)]
    name: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List every connection, with its verdict and byte counts
    Log,
    /// Allow hosts, at once and until the sandbox is removed
    Allow {
        /// A host, *.DOMAIN, or localhost:PORT for a port of the host's
        #[arg(required = true, value_name = "HOST[:PORT]")]
        rules: Vec<String>,
        /// For reading only
        #[arg(long)]
        read: bool,
        /// Also for the project's other sandboxes, from their next start. It goes in config.toml
        #[arg(long)]
        save: bool,
    },
    /// Turn the log into an allowlist for config.toml
    Suggest,
    /// Make ports of a running sandbox appear on the host's loopback, until it is removed
    Publish {
        /// A port inside, and its place on the host if that differs
        #[arg(required = true, value_name = "[HOSTPORT:]PORT")]
        ports: Vec<String>,
    },
    /// Show where the published ports are on the host
    Ports,
}

impl Net {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (sandboxes, name) = (context.sandboxes()?, context.sandbox(self.name.as_deref())?);
        match self.action {
            Action::Log if context.json => {
                for entry in sandboxes.network_log(&name)? {
                    output::json(&entry);
                }
            }
            Action::Log => show_log(&sandboxes.network_log(&name)?),
            Action::Allow { rules, read, save } => {
                let rules: Vec<Rule> = parse_all(&rules)?;
                let access = if read { Access::Read } else { Access::Full };
                let permits = Vec::from_iter(Permit::each(rules.clone(), access));
                if save {
                    allow_for_project(context, &name, &permits)?;
                } else {
                    sandboxes.allow(&name, &permits)?;
                }
                if context.json {
                    output::json(&answers::Allowed {
                        name,
                        allowed: rules,
                    });
                }
            }
            Action::Suggest => match log::suggest(&sandboxes.network_log(&name)?) {
                (used, refused) if context.json => output::json(&answers::Suggested {
                    allow: used,
                    refused,
                }),
                (used, refused) => show_settings(&used, &refused),
            },
            Action::Ports => show_ports(sandboxes.publish(&name, &[])?, context.json),
            Action::Publish { ports } => {
                show_ports(sandboxes.publish(&name, &parse_all(&ports)?)?, context.json)
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The sandbox may be gone by now, or not made yet. The project is then the one that we are in.
fn allow_for_project(context: &Context, name: &Name, permits: &[Permit]) -> Result<(), Failure> {
    let (sandboxes, mut trial) = (context.sandboxes()?, Policy::default());
    for permit in permits {
        trial.add(permit.clone())?;
    }
    let worktree = sandboxes.status(name)?.map(|status| status.worktree);
    if worktree.is_some() {
        sandboxes.allow(name, permits)?;
    }
    let workspace = Workspace::around(&worktree.unwrap_or(".".into()))?;
    Ok(cofferdam_launch::save_rules(
        &context.folders()?,
        workspace.project(),
        permits,
    )?)
}

fn show_ports(ports: Vec<Port>, as_json: bool) {
    if as_json {
        return output::json(&answers::Ports { ports });
    }
    output::lines(
        ports
            .iter()
            .map(|it| format!("{}\tlocalhost:{}", it.port, it.host_port)),
    );
}

fn show_log(entries: &[Entry]) {
    let row = |[time, verdict, sent, received, what]: [&str; 5]| {
        output::line(format_args!(
            "{time:<20}  {verdict:<7}  {sent:>10}  {received:>10}  {what}"
        ));
    };
    row(["TIME", "VERDICT", "SENT", "RECEIVED", "HOST"]);
    for entry in entries {
        let verdict = match entry.verdict {
            Verdict::Allowed => "allowed",
            Verdict::Refused => "refused",
            Verdict::Failed => "failed",
        };
        let [sent, received] =
            [entry.sent, entry.received].map(|count| count.map_or("-".into(), |n| n.to_string()));
        let host = entry
            .host
            .as_ref()
            .zip(entry.port)
            .map_or("-".into(), |(host, port)| format!("{host}:{port}"));
        let detail = entry
            .detail
            .as_ref()
            .map(|detail| format!(" ({detail})"))
            .unwrap_or_default();
        row([&entry.time, verdict, &sent, &received, &(host + &detail)]);
    }
}

/// The sandbox chose the refused hosts, so each is left for the user to take.
fn show_settings(used: &BTreeSet<Rule>, refused: &BTreeSet<Rule>) {
    output::line("[network]\nmode = \"allowlist\"\nallow = [");
    for rule in used {
        output::line(format_args!("  \"{rule}\","));
    }
    for rule in refused {
        output::line(format_args!("  # \"{rule}\",  # was refused"));
    }
    output::line("]");
}
