//! From a Compose service and its image to a container beside the sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_compose::{self as compose, Source};
use cofferdam_devcontainer::config::RunArg;
use cofferdam_image::Image;
use cofferdam_spec::service::{Health, MAIN, Restart, Service, Side};
use cofferdam_spec::{Content, Limits, Mount, Role, reserved};
use cofferdam_store::files::{real, tidy};
use cofferdam_trust::Privilege;
use cofferdam_wire::Signal;
use cofferdam_wire::service::Part;

use super::mounts::{SOCKETS, is_plain_option};
use super::wiring::Members;
use super::{Decision, PROXY_VARIABLES};

/// These, and the retries, are the engines' own.
const INTERVAL: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(10);
/// A file can ask for any time, and the user waits for it.
const LONGEST_GRACE: Duration = Duration::from_secs(60);
const LONGEST_START: Duration = Duration::from_secs(15 * 60);
const MAX_MOUNTS: usize = 64;

impl Decision<'_, '_> {
    pub(super) fn services(&mut self) {
        let Some((compose, _)) = self.compose else {
            return;
        };
        let members = Members::of(compose);
        for (member, (name, written)) in (1..).zip(&compose.others) {
            let unknown = Image {
                id: written.image.clone().unwrap_or("IMAGE-TO-BE-BUILT".into()),
                ..Image::default()
            };
            let image = compose.images.get(name).unwrap_or(&unknown);
            let origin = format!("services.{name} of {}", compose.origin);
            let workdir = written
                .working_dir
                .as_ref()
                .unwrap_or(&image.service.workdir);
            let workdir = Path::new("/").join(workdir);
            let service = Service {
                side: Side {
                    name: name.clone(),
                    hostname: written
                        .hostname
                        .as_ref()
                        .unwrap_or(name)
                        .chars()
                        .take(63)
                        .collect(),
                    part: Part::Service {
                        user: written.user.as_ref().unwrap_or(&image.user).clone(),
                        workdir: workdir.clone(),
                    },
                },
                image: image.id.clone(),
                command: command(written, image),
                workdir,
                env: self.service_variables(written, &origin),
                mounts: self.service_mounts(name, written, image, &origin),
                limits: self.service_limits(written, &origin),
                wiring: members.wiring(member),
                is_online: members.is_online(member),
                health: health(&written.healthcheck, image),
                after: members.awaited(written),
                restart: match written.restart {
                    compose::Restart::Never => Restart::Never,
                    compose::Restart::OnFailure => Restart::OnFailure,
                    compose::Restart::Always => Restart::Always,
                },
                stop_signal: self.stop_signal(
                    written
                        .stop_signal
                        .as_ref()
                        .unwrap_or(&image.service.stop_signal),
                    &origin,
                ),
                stop_grace: written
                    .stop_grace_period
                    .unwrap_or(GRACE)
                    .min(LONGEST_GRACE),
            };
            self.result.services.all.push(service);
            self.unsupported.extend(written.unsupported.clone());
            for port in written.ports.iter().filter(|_| compose.primary.is_some()) {
                self.port(&port.published.unwrap_or(port.target).to_string(), &origin);
            }
        }
        self.result.services.wiring = members.wiring(MAIN);
        self.unsupported.extend(compose.unsupported.clone());
    }

    fn service_variables(
        &mut self,
        written: &compose::Service,
        origin: &str,
    ) -> Vec<(String, String)> {
        let mut env = Vec::from_iter(written.environment.clone());
        for (name, _) in env.extract_if(.., |(name, _)| {
            PROXY_VARIABLES.contains(&name.to_lowercase().as_str())
        }) {
            self.unsupported(
                &format!("the variable {name}"),
                origin,
                "the sandbox sets it",
            );
        }
        env
    }

    fn service_limits(&mut self, written: &compose::Service, origin: &str) -> Limits {
        let own = std::mem::take(&mut self.result.limits);
        for (flag, value) in &written.flags {
            match *flag {
                "--cap-drop" => self.unsupported(
                    "cap_drop",
                    origin,
                    "every service has the same few capabilities",
                ),
                _ => self.flag(&RunArg::new(flag, value.as_deref()), origin),
            }
        }
        std::mem::replace(&mut self.result.limits, own)
    }

    fn stop_signal(&mut self, name: &str, origin: &str) -> Signal {
        match name.to_uppercase().trim_start_matches("SIG") {
            "" | "TERM" | "15" => Signal::Terminate,
            "HUP" | "1" => Signal::Hangup,
            "INT" | "2" => Signal::Interrupt,
            "QUIT" | "3" => Signal::Quit,
            "USR1" => Signal::User1,
            "USR2" => Signal::User2,
            "WINCH" => Signal::Resize,
            _ => {
                self.unsupported(
                    &format!("the stop signal {name}"),
                    origin,
                    "SIGTERM is sent",
                );
                Signal::Terminate
            }
        }
    }

    fn service_mounts(
        &mut self,
        name: &str,
        written: &compose::Service,
        image: &Image,
        origin: &str,
    ) -> Vec<Mount> {
        let declared = image.service.volumes.iter().map(|target| compose::Mount {
            source: Source::Anonymous,
            target: tidy(&Path::new("/").join(target)),
            read_only: false,
        });
        let asked = Vec::from_iter(
            written
                .mounts
                .iter()
                .flat_map(|it| self.narrowed(it))
                .chain(declared),
        );
        let mut mounts: Vec<Mount> = Vec::new();
        for mount in asked {
            if mounts.iter().any(|it| it.target == mount.target) {
                continue;
            }
            let what = format!("the mount at {}", mount.target.display());
            let made = match reserved(&mount.target) {
                _ if mounts.len() >= MAX_MOUNTS => Err("a service may have 64 mounts"),
                None if !mount.target.starts_with("/proc") => {
                    self.service_mount(name, &mount, origin)
                }
                _ => Err("the sandbox needs that place for itself"),
            };
            match made {
                Ok(made) => mounts.extend(made.map(|(role, content)| Mount {
                    content,
                    target: mount.target,
                    role,
                })),
                Err(why) => self.unsupported(&what, origin, why),
            }
        }
        mounts
    }

    /// `None` if it is withheld.
    fn service_mount(
        &mut self,
        name: &str,
        mount: &compose::Mount,
        origin: &str,
    ) -> Result<Option<(Role, Content)>, &'static str> {
        let read_only = mount.read_only;
        let mut ask = |kind, source: &dyn std::fmt::Display| {
            let mode = if read_only { ":ro" } else { "" };
            self.judge.ask(
                kind,
                &format!("{source}:{}{mode}, for {name}", mount.target.display()),
                origin,
            )
        };
        let content = match &mount.source {
            Source::External(volume) => {
                ask(Privilege::SharedVolume, volume).then(|| Content::Volume {
                    name: volume.clone(),
                    read_only,
                    options: Vec::new(),
                })
            }
            Source::Bind(written) if SOCKETS.iter().any(|it| written.ends_with(it)) => {
                return Err("no service gets an engine's socket");
            }
            Source::Bind(written) => {
                let (source, root) = (on_host(written), &self.configuration.location.root);
                if source.starts_with(root) {
                    return Ok(Some((Role::View, Content::Bind { source, read_only })));
                }
                // A link of the worktree can lead anywhere, so the grant names where.
                let shown = if written.starts_with(root) {
                    &source
                } else {
                    written
                };
                match ask(Privilege::HostMount, &shown.display()) {
                    true if !source.exists() => return Err("its source does not exist"),
                    is_granted => is_granted.then_some(Content::Bind { source, read_only }),
                }
            }
            Source::Tmpfs(options) if !options.iter().all(|it| is_plain_option(it)) => {
                return Err("it has an option that is not known to be safe");
            }
            Source::Tmpfs(options) => Some(Content::Tmpfs {
                read_only,
                options: options.clone(),
            }),
            Source::Volume(_) | Source::Anonymous => Some(self.own_volume(name, mount)),
        };
        Ok(content.map(|content| (Role::Project, content)))
    }
}

fn on_host(written: &Path) -> PathBuf {
    match (written.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => real(&home.join(rest)),
        _ => real(written),
    }
}

/// An entry point of the file's own takes none of the image's arguments.
fn command(written: &compose::Service, image: &Image) -> Vec<String> {
    let usual = written
        .entrypoint
        .is_none()
        .then_some(&image.service.command);
    let entrypoint = written
        .entrypoint
        .as_ref()
        .unwrap_or(&image.service.entrypoint);
    let arguments = written.command.as_ref().or(usual).into_iter().flatten();
    let entrypoint = entrypoint.iter().filter(|_| entrypoint[..] != [""]);
    entrypoint.chain(arguments).cloned().collect()
}

fn health(written: &compose::Healthcheck, image: &Image) -> Option<Health> {
    let usual = &image.service.health;
    let command = match written.test.as_ref().unwrap_or(&usual.test).split_first()? {
        (form, words) if form == "CMD" => words.to_vec(),
        (form, words) if form == "CMD-SHELL" => {
            vec!["/bin/sh".into(), "-c".into(), words.join(" ")]
        }
        _ => return None,
    };
    let time = |written: Option<Duration>, usual: u64| {
        let all = written.into_iter().chain([Duration::from_nanos(usual)]);
        all.map(|it| it.min(LONGEST_START)).find(|it| !it.is_zero())
    };
    let interval = time(written.interval, usual.interval).unwrap_or(INTERVAL);
    let retries = written
        .retries
        .into_iter()
        .chain([usual.retries])
        .find(|it| *it > 0)
        .unwrap_or(3);
    let start = time(written.start_period, usual.start_period).unwrap_or_default();
    Some(Health {
        command,
        interval,
        timeout: time(written.timeout, usual.timeout).unwrap_or(INTERVAL),
        patience: (start + interval * retries).min(LONGEST_START),
        retries,
    })
}
