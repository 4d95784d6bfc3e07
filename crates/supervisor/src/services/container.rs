//! A service's container, from its start to its end.

use std::sync::Arc;

use cofferdam_copy::Layout;
use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::{Description, Exit, Sharing, Started};
use cofferdam_spec::Mount;
use cofferdam_spec::service::Member;
use cofferdam_wire::service::Part;

use super::Services;
use super::stage::Open;
use crate::copy::give_service;
use crate::disks::watch_disks;
use crate::error::SandboxError;
use crate::off_loop::off_loop;
use crate::state::ServiceState;

pub(crate) struct Wanted {
    pub(crate) description: Description,
    /// Whether the last run's container is started again.
    pub(crate) reuse: bool,
    /// The private git dir, and the guards and masks.
    pub(crate) git: Vec<Mount>,
}

impl Services {
    pub(super) async fn keep(self: Arc<Self>, member: Member, mut wanted: Wanted) {
        let mut masks = self.engine_masks.subscribe();
        let is_engine = self.service(member).side.part == Part::Engine;
        self.change(member, |it| it.state = ServiceState::Starting);
        if !wanted.reuse {
            self.name_hidden_binds(member, &wanted.description);
        }
        loop {
            let started = tokio::select! {
                started = self.begin(member, &wanted) => started,
                () = self.end_due() => return self.abandon(&wanted.description).await,
            };
            let mut started = match started {
                Ok(started) => started,
                Err(Failure { message, .. }) => {
                    let why = message.trim_start_matches("the sandbox did not start: ");
                    self.abandon(&wanted.description).await;
                    return self.complain(member, why, true);
                }
            };
            let (channel, description) = (started.channel.clone(), wanted.description.clone());
            let open = Open {
                channel: channel.clone(),
                description,
            };
            self.change(member, |it| it.open = Some(open));
            let disks = tokio::spawn(watch_disks(self.journal.clone(), channel.clone()));
            let is_renewed = tokio::select! {
                biased;
                _ = masks.changed(), if is_engine => true,
                () = self.switch.serve(member, &mut started) => {
                    self.complain(member, "its container has ended", true);
                    false
                }
                () = self.run(member, &channel) => false,
            };
            disks.abort();
            self.close(started, &wanted.description).await;
            self.change(member, |it| it.open = None);
            if !is_renewed {
                return self.change(member, |it| {
                    _ = it.failure.get_or_insert("it has ended".into())
                });
            }
            self.change(member, |it| it.state = ServiceState::Starting);
            let mut git = masks.borrow_and_update().clone();
            git.retain(|new| wanted.git.iter().all(|old| old.target != new.target));
            wanted.git.extend(git);
            match self
                .plan
                .describe_service(member, &wanted.git, self.runtime.as_ref())
            {
                Ok(description) => wanted.description = description,
                Err(failure) => return self.complain(member, &failure.message, true),
            }
        }
    }

    fn name_hidden_binds(&self, member: Member, description: &Description) {
        let service = self.service(member);
        let is_made = |asked: &Mount| {
            description
                .mounts
                .iter()
                .any(|it| it.target == asked.target)
        };
        let left_out = service.mounts.iter().filter(|it| !is_made(it));
        for (source, _) in left_out.filter_map(Mount::bind) {
            let path = source.strip_prefix(&self.plan.workspace).unwrap_or(source);
            self.journal.notice(format!(
                "the service {} goes without its bind of {1}, which is hidden; `--show {1}` shows that to the whole sandbox",
                service.side.name,
                path.display()
            ));
        }
    }

    async fn begin(&self, member: Member, wanted: &Wanted) -> Result<Started, Failure> {
        let Wanted {
            description, reuse, ..
        } = wanted;
        let mut setup = self.switch.setup(member, description);
        let empty_files = self.plan.each_isolation(|it| it.empty_file());
        let layout =
            (self.plan.spec.copied).then(|| Layout::of_service(&description.mounts, &empty_files));
        let layout = layout.filter(|it| !it.is_empty());
        setup.copy = layout
            .as_ref()
            .map(|it| it.setup.clone())
            .unwrap_or_default();
        let started = self
            .runtime
            .start(description, &self.plan.folders, *reuse, setup)
            .await?;
        if let Some(layout) = layout {
            let folder = self.plan.folder().copy().join(format!("service-{member}"));
            let given = give_service(layout, folder, &started.channel).await;
            given.map_err(|why| SandboxError::NotStarted {
                why: format!("cannot copy its binds in: {why}"),
            })?;
        }
        Ok(started)
    }

    /// On another machine, a container does not end with a start that failed or was broken off.
    async fn abandon(&self, description: &Description) {
        if self.runtime.sharing() == Sharing::Copies {
            let (runtime, container) = (self.runtime.clone(), description.container.clone());
            off_loop(move || runtime.remove(&container))
                .await
                .or_log("remove a service");
        }
    }

    async fn close(&self, started: Started, description: &Description) {
        drop(started.incoming);
        if let Exit::Unknown(_) = started.attached.exit().await {
            let (runtime, container) = (self.runtime.clone(), description.container.clone());
            off_loop(move || runtime.stop(&container))
                .await
                .or_log("stop a service");
        }
    }
}
