//! The phases before any command may run. They can be broken off at every `await`.

use std::io::{self, PipeReader};
use std::path::Path;
use std::sync::Arc;

use cofferdam_diagnostic::{Failure, log};
use cofferdam_git::Prepared;
use cofferdam_runtime::{Description, Runtime, Started};
use cofferdam_spec::service::MAIN;
use cofferdam_spec::{Mount, Role, When};
use cofferdam_store::{Listings, StoreError, files};
use cofferdam_trust::WritePeriod;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, RwLock};

use super::callbacks::Callbacks;
use super::shared::{Phase, Running, Shared};
use super::signing::Signing;
use super::walls::{self, Walls};
use super::{copying, notify, places, renewal};
use crate::bridge::Relay;
use crate::copy::{Away, Copy};
use crate::disks::watch_disks;
use crate::egress::Egress;
use crate::off_loop::{giving_way, off_loop};
use crate::plan::Plan;
use crate::services::{Services, Wanted};
use crate::state::{Claim, Record, low_disk, steps};

/// All that the start has taken so far, and that the finish must let go of.
pub(super) struct Held {
    pub(super) claim: Arc<Claim>,
    pub(super) earlier: Option<Record>,
    /// Shared by the work that is writing to the sandbox's folder.
    pub(super) writing: Arc<RwLock<()>>,
    pub(super) period: Arc<Mutex<Option<WritePeriod>>>,
    pub(super) description: Option<(Arc<dyn Runtime>, Description)>,
    pub(super) container: Option<Started>,
    pub(super) services: Option<Arc<Services>>,
    pub(super) copy: Option<Copy>,
    pub(super) running: Option<(Arc<Running>, Callbacks)>,
}

impl Held {
    pub(super) fn new(claim: Claim, earlier: Option<Record>) -> Self {
        let (writing, period) = Default::default();
        Self {
            claim: Arc::new(claim),
            earlier,
            writing,
            period,
            description: None,
            container: None,
            services: None,
            copy: None,
            running: None,
        }
    }

    /// As [`off_loop`], for work that the finish must wait for.
    pub(super) fn write<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        name: &'static str,
        work: W,
    ) -> impl Future<Output = T> + use<T, W> {
        let turn = self.writing.clone().try_read_owned();
        off_loop(move || {
            let (_turn, _timed) = (turn, log::step(name));
            work()
        })
    }
}

struct Ready {
    description: Description,
    services: Vec<Wanted>,
    relay: Relay,
    egress: Egress,
    git: Vec<Prepared>,
}

pub(super) async fn start(shared: &Arc<Shared>, held: &mut Held) -> Result<Arc<Running>, Failure> {
    shared.enter(Phase::Preparing);
    let (on, earlier) = (shared.clone(), held.earlier.clone());
    let runtime = off_loop(move || clear_the_way(&on, earlier.as_ref())).await?;
    let listings = Listings::default();
    let noted = begin_period(shared, held, listings.clone());
    let (cancel, _wanted) = io::pipe().map_err(StoreError::from)?;
    let (on, with) = (shared.clone(), runtime.clone());
    let ready = held.write("prepare the sandbox's folder", move || {
        prepare(&on, with.as_ref(), &cancel)
    });
    let Ready {
        description,
        mut services,
        relay,
        egress,
        mut git,
    } = ready.await?;

    let (record, reuse) =
        renewal::replace(shared, held.earlier.clone(), &description, &mut services).await?;
    let is_known = reuse && services.iter().all(|it| it.reuse);
    let mut saved = Box::pin(save(held, record, reuse));
    // A container that no record names would be left behind by a crash.
    if !is_known {
        (&mut saved).await?;
    }
    let signers = Vec::from_iter(git.iter().flat_map(Prepared::signers).cloned());
    if let Some(own) = git.first_mut() {
        own.share(listings);
    }
    // It grows with the repository, so it goes on while the container starts.
    let git = held.write("set up git", move || {
        Handle::current()
            .block_on(noted)
            .map_err(StoreError::from)?;
        giving_way(move || {
            git.into_iter()
                .map(|it| Ok(it.start()?))
                .collect::<Result<(Vec<_>, Vec<_>), Failure>>()
        })
    });

    shared.enter(Phase::Starting);
    held.description = Some((runtime.clone(), description.clone()));
    let (plan, journal) = (shared.plan.clone(), shared.journal.clone());
    let services = Services::start(plan, journal, runtime.clone(), egress.clone(), services);
    held.services = Some(services.clone());
    let mut setup = services.switch.setup(MAIN, &description);
    let away = copying::plan(&shared.plan, &description, &mut setup);
    let started = runtime
        .start(&description, &shared.plan.folders, reuse, setup)
        .await?;
    let (channel, vanished) = (started.channel.clone(), reuse && started.fresh);
    // A warm start is silent.
    for text in started.notices.iter().filter(|_| started.fresh) {
        shared.journal.notice(text.clone());
    }
    held.container = Some(started);
    if is_known {
        saved.await?;
    }
    if vanished {
        note_vanished(shared, held).await?;
    }
    let (isolations, notices) = git.await?;
    for text in notices.concat() {
        shared.journal.notice(text);
    }
    let sharing = (away, description.transport);
    let git = copying::watch(shared, held, sharing, &channel, isolations).await?;
    egress.attach(&channel, git.clone()).await?;
    let (variables, console, console_turn) = Default::default();
    let running = Arc::new(Running {
        channel,
        egress,
        git,
        services,
        variables,
        console,
        console_turn,
        signing: Mutex::new(Signing::new(signers)),
        install_turn: Mutex::default(),
        prompt_turn: Mutex::default(),
        prompts: Default::default(),
    });
    let callbacks = attend(shared, &running, relay, runtime, description);
    held.running = Some((running.clone(), callbacks));
    Ok(running)
}

fn begin_period(
    shared: &Shared,
    held: &Held,
    listings: Listings,
) -> impl Future<Output = io::Result<()>> + use<> {
    let (plan, slot) = (shared.plan.clone(), held.period.clone());
    held.write("note what can be written", move || {
        let spare = plan.folder().path().join("last-period");
        let period = giving_way(move || {
            WritePeriod::begin(&plan.folders, writable(&plan), listings, &spare)
        })?;
        *slot.blocking_lock() = Some(period);
        Ok(())
    })
}

fn save(
    held: &Held,
    record: Record,
    reuse: bool,
) -> impl Future<Output = Result<(), StoreError>> + use<> {
    let claim = held.claim.clone();
    held.write("save the record", move || {
        steps::reset(&claim.folder, When::Start)?;
        if !reuse {
            steps::reset(&claim.folder, When::Create)?;
        }
        claim.save(&record)
    })
}

/// The kept container was gone, so its steps must run again.
async fn note_vanished(shared: &Shared, held: &Held) -> Result<(), StoreError> {
    shared.journal.notice(renewal::notice("it is gone"));
    let folder = shared.plan.folder();
    held.write("forget its steps", move || {
        steps::reset(&folder, When::Create)
    })
    .await
    .map_err(StoreError::from)
}

/// Starts all that watches or answers the sandbox while it runs.
fn attend(
    shared: &Arc<Shared>,
    running: &Arc<Running>,
    relay: Relay,
    runtime: Arc<dyn Runtime>,
    description: Description,
) -> Callbacks {
    let mut callbacks = Callbacks::start(shared, running, relay);
    let walls = Walls {
        shared: shared.clone(),
        running: running.clone(),
        runtime,
        description,
    };
    callbacks.add(walls.keep());
    callbacks.add(watch_disks(shared.journal.clone(), running.channel.clone()));
    callbacks.add(walls::watch_memory(shared.clone(), running.channel.clone()));
    callbacks.add(notify::follow(shared.clone(), running.clone()));
    callbacks
}

/// Deals with what earlier runs in this worktree left behind.
fn clear_the_way(shared: &Shared, earlier: Option<&Record>) -> Result<Arc<dyn Runtime>, Failure> {
    let Shared {
        plan,
        sandboxes,
        journal,
        ..
    } = shared;
    for text in sandboxes.sweep(&plan.workspace, &plan.spec.name) {
        journal.notice(text);
    }
    if let Some(record) = earlier {
        sandboxes.stop_leftover(record)?;
    }
    for text in Away::fetch(sandboxes.connect, &plan.folders, &plan.folder())? {
        journal.notice(text);
    }
    Ok((sandboxes.connect)(&plan.endpoint)?)
}

fn prepare(shared: &Shared, runtime: &dyn Runtime, cancel: &PipeReader) -> Result<Ready, Failure> {
    let (plan, folder) = (&shared.plan, shared.plan.folder());
    if let Some(low) = low_disk(&[folder.path(), &plan.workspace]) {
        shared.journal.notice(low.detail);
    }
    let in_use = plan.each_isolation(|it| it.store.to_owned());
    for store in cofferdam_git::stores_beside(&folder.git()).filter(|it| !in_use.contains(it)) {
        if let Err(failure) = retire(&store) {
            shared.journal.notice(format!(
                "work in an earlier --repo is not synced: {}; {}",
                failure.message, failure.hint
            ));
        }
    }
    let relay = places::make(plan).map_err(StoreError::from)?;
    if let Some(login) = &plan.network.login {
        places::give_login(&folder.login(), &login.file, &login.stand_in()?)
            .map_err(StoreError::from)?;
    }
    let (egress, prepared) = std::thread::scope(|scope| {
        let egress = scope.spawn(log::carried(|| {
            Egress::new(plan, shared.journal.clone(), cancel)
        }));
        cofferdam_git::lend_identity(&plan.workspace, &folder.home());
        let prepared: Result<(Vec<_>, Vec<_>), _> =
            plan.each_isolation(|it| it.prepare()).into_iter().collect();
        (
            egress
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            prepared,
        )
    });
    let (egress, (git, mounts)) = (egress?, prepared?);
    let mounts = mounts.concat();
    let service = |member| {
        Ok(Wanted {
            description: plan.describe_service(member, &mounts, runtime)?,
            reuse: false,
            git: mounts.clone(),
        })
    };
    Ok(Ready {
        services: plan
            .members()
            .skip(1)
            .map(service)
            .collect::<Result<_, Failure>>()?,
        description: plan.describe_with(mounts, runtime)?,
        relay,
        egress,
        git,
    })
}

/// Of a repository that the last run had, and this one has not.
fn retire(store: &Path) -> Result<(), Failure> {
    cofferdam_git::recover(store)?;
    cofferdam_git::check_disposable(store)?;
    // If this is cut short, what is left must not look like damaged work.
    let leaving = store.with_file_name("leaving");
    let remove = || {
        files::remove(&leaving)?;
        fs_err::rename(store, &leaving)?;
        files::remove(&leaving)
    };
    Ok(remove().map_err(StoreError::from)?)
}

fn writable(plan: &Plan) -> Vec<std::path::PathBuf> {
    let views = plan
        .spec
        .mounts
        .iter()
        .chain(plan.services.all.iter().flat_map(|it| &it.mounts))
        .filter(|mount| mount.is_requested() || mount.role == Role::Workspace);
    views
        .filter_map(Mount::writable_source)
        .map(Into::into)
        .collect()
}
