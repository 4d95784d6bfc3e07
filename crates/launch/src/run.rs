//! The launch: settings, a check, the image, the plan, and then a sandbox that is ready for its
//! command.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam_agent::{Profile, ProfileError, Purpose, StoredLogin};
use cofferdam_broker::{Mode, Source};
use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_git::Workspace;
use cofferdam_image::Event;
use cofferdam_runtime::builder::is_image_id;
use cofferdam_runtime::{EngineError, Runtime};
use cofferdam_spec::service::volumes_of;
use cofferdam_spec::{Additions, Mount, Name, Role, Spec};
use cofferdam_supervisor::{
    Kept, Network, Publish, SandboxError, Sandboxes, Session, Status, Supervision,
};
use cofferdam_wire::{Environment, Job, Transport};
use serde::Serialize;

use crate::image::{Composition, Named, Sandbox};
use crate::mounts::exposed_repository;
use crate::options::{Command, RunOptions};
use crate::plan::{self, Launch};
use crate::settings::{Settings, beside, repository_of};
use crate::sources;
use crate::told::tell_once;
use crate::user::User;

/// A running sandbox whose steps are done, and the command that is to run in it.
pub struct Ready {
    pub name: Name,
    pub session: Session,
    pub job: Job,
    /// Whether the job is to be detached.
    pub detach: bool,
}

/// What `run` would do. It holds the names of variables, and never their values.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "RunPreview")]
pub struct Preview {
    pub sandbox: Name,
    pub workspace: PathBuf,
    pub workdir: PathBuf,
    /// The steps that may run first.
    pub preparation: Vec<String>,
    pub command: Vec<String>,
    /// Those that would run beside it.
    pub services: Vec<String>,
    pub env: Vec<String>,
    pub mounts: Vec<Mount>,
    pub network: Network,
    #[schemars(schema_with = "crate::config::transport_schema")]
    pub transport: Transport,
    pub argv: Vec<String>,
}

/// Joins the sandbox that the options describe, and builds and starts it if need be.
pub fn launch(
    user: &User<'_>,
    options: RunOptions,
    supervision: Supervision,
) -> Result<Ready, Failure> {
    let here = Workspace::around(&options.folder)?;
    start(
        user,
        decide(user, options, &here, Purpose::Run)?.0,
        supervision,
    )
}

/// All of [`launch`] that comes before the start, so that a later one is quick, and fails for no
/// cause that can be known now.
pub fn prepare(user: &User<'_>, options: RunOptions) -> Result<(), Failure> {
    let here = Workspace::around(&options.folder)?;
    let (Launch { plan, .. }, runtime) = decide(user, options, &here, Purpose::Prepare)?;
    plan.describe(runtime.as_ref()).map(drop)
}

/// What [`launch`] would do. It builds and starts nothing.
pub fn preview(user: &User<'_>, options: RunOptions) -> Result<Preview, Failure> {
    let here = Workspace::around(&options.folder)?;
    let (
        Launch {
            plan, steps, job, ..
        },
        runtime,
    ) = decide(user, options, &here, Purpose::Preview)?;
    let description = plan.describe(runtime.as_ref())?;
    Ok(Preview {
        sandbox: plan.spec.name,
        workspace: plan.workspace,
        workdir: job.cwd,
        preparation: steps.into_iter().map(|step| step.label).collect(),
        command: job
            .argv
            .iter()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect(),
        services: plan
            .services
            .all
            .into_iter()
            .map(|it| it.side.name)
            .collect(),
        env: job.env.into_keys().collect(),
        mounts: description.mounts,
        network: plan.network,
        transport: description.transport,
        argv: description.argv,
    })
}

/// Runs an agent's own login on this terminal. Any `args` replace those that start its usual one.
pub fn log_in(
    user: &User<'_>,
    profile: &Profile,
    args: Vec<OsString>,
    options: RunOptions,
    supervision: Supervision,
) -> Result<(), Failure> {
    let mut argv: Vec<OsString> = profile
        .login_command()?
        .into_iter()
        .map(Into::into)
        .collect();
    if !args.is_empty() {
        argv.splice(1.., args);
    }
    // A login needs no project, and gets none.
    let empty = user.folders.scratch("login-")?;
    let root = empty.path().to_owned();
    let nowhere = Workspace {
        cwd: root.clone(),
        root,
        repository: None,
    };
    let (agent, command) = (Some(profile.name.clone()), Command::Program(argv));
    // It has no project to leak, and each provider's login has hosts of its own.
    let mut options = options;
    options.network.mode.get_or_insert(Mode::Public);
    for port in profile.login_ports() {
        if options.network.publish.iter().all(|own| own.port != port) {
            let host_port = port;
            options.network.publish.push(Publish { port, host_port });
        }
    }
    let options = RunOptions {
        agent,
        command,
        remove: true,
        branch: None,
        ..options
    };
    let (launch, _) = decide(user, options, &nowhere, Purpose::LogIn)?;
    let login = StoredLogin::of(profile, &user.folders);
    login.make_room()?;
    let Ready {
        name, session, job, ..
    } = start(user, launch, supervision)?;
    let sandboxes = Sandboxes::new(user.folders.clone());
    let tell = |text: &str| user.observer.notice(text);
    // The home goes with the last session.
    let _hold = Session::join(&sandboxes, &name, &tell)?;
    let status = session.run(job, &tell)?.status;
    let is_logged_in = status == 0 && login.collect(&sandboxes.home(&name))?;
    sandboxes.stop(&name)?;
    if !is_logged_in {
        return Err(ProfileError::LoginFailed {
            agent: profile.name.clone(),
            status,
        }
        .into());
    }
    Ok(())
}

/// The worktree and the image are made only once all else is known to be in order, and never for a
/// preview.
fn decide(
    user: &User<'_>,
    options: RunOptions,
    here: &Workspace,
    purpose: Purpose,
) -> Result<(Launch, Arc<dyn Runtime>), Failure> {
    let user = &user.within(here.project());
    let resolving = log::step("resolve and check the settings");
    let mut settings = Settings::resolve(user, options, here, purpose)?;
    check_name(user, &settings)?;
    let (mut draft, _) = plan::spec(user, &settings, "", &Additions::default())?;
    let runtime = user.runtime()?;
    if plan::copied::choose(&settings.options, runtime.as_ref())? {
        settings.options.copy = true;
        (draft, _) = plan::spec(user, &settings, "", &Additions::default())?;
    }
    runtime.check(&draft, &user.folders)?;
    let own = draft.mounts.iter().filter(|it| it.role == Role::User);
    let is_guarded = |path: &PathBuf| {
        settings
            .others
            .iter()
            .chain([&settings.workspace])
            .any(|it| path.starts_with(&it.root))
    };
    let exposed = own
        .filter_map(|it| exposed_repository(it.writable_source()?))
        .filter(|it| !is_guarded(it));
    for path in BTreeSet::from_iter(exposed) {
        user.observer.notice(&format!(
            "a --mount lets the sandbox write the hooks and config of {0}, which your git runs; use --repo {0}, or add :ro",
            path.display()
        ));
    }
    drop(resolving);
    if purpose != Purpose::Preview {
        runtime.check_installed(&draft)?;
    }

    let (mut image, mut additions) = match (settings.options.image.clone(), purpose) {
        (Some(image), Purpose::Preview) => (image, services_alone(user, &settings, &draft, None)?),
        (Some(image), _) => {
            let image = image_to_run(user, runtime.as_ref(), &image)?;
            make_worktree(user, &mut settings, here)?;
            let Settings { network, env, .. } = &mut settings;
            add_sources(
                user,
                network,
                env,
                &image,
                runtime.as_ref(),
                |own, of_image| Ok([own, of_image].concat()),
            )?;
            (
                image,
                services_alone(user, &settings, &draft, Some(runtime.as_ref()))?,
            )
        }
        (None, _) => compose(user, &mut settings, &draft, here, runtime.as_ref(), purpose)?,
    };
    if purpose != Purpose::Preview {
        let own = Some(&mut image).filter(|it| is_image_id(it));
        let services = additions.services.all.iter_mut().map(|it| &mut it.image);
        let images = own.into_iter().chain(services);
        plan::copied::push(user, &settings.options, runtime.as_ref(), images)?;
    }
    for text in &settings.agent.notices {
        user.observer.notice(text);
    }
    for text in &settings.left_out {
        match purpose {
            Purpose::Run => tell_once(user, text),
            Purpose::Preview => user.observer.notice(text),
            Purpose::Prepare | Purpose::LogIn => {}
        }
    }
    let launch = plan::launch(user, settings, runtime.endpoint(), &image, additions)?;
    let sandboxes = Sandboxes::new(user.folders.clone());
    if let Some(text) = launch.memo.warning(&sandboxes, &launch.plan.spec.name) {
        user.observer.notice(&text);
    }
    match runtime.check(&launch.plan.spec, &user.folders) {
        // The user's own limits have passed already.
        Err(why @ (EngineError::Unenforced { .. } | EngineError::NoCgroup { .. })) => {
            user.observer
                .notice(&format!("a limit of the project's has no effect: {why}"));
        }
        checked => checked?,
    }
    Ok((launch, runtime))
}

fn image_to_run(
    user: &User<'_>,
    runtime: &dyn Runtime,
    image: &str,
) -> Result<String, EngineError> {
    let is_pulled = Cell::new(false);
    let found = runtime.image_to_run(image, &|done, total| {
        if !is_pulled.replace(true) {
            user.observer.build_event(&Event::Pulling {
                image: image.to_owned(),
            });
        }
        user.observer.build_event(&Event::Pulled { done, total });
    });
    if is_pulled.get() {
        user.observer.build_ended(found.is_ok());
    }
    found
}

/// A sandbox keeps to its worktree, and a second one there begins with no history.
fn check_name(
    user: &User<'_>,
    Settings {
        name,
        workspace,
        kept,
        ..
    }: &Settings,
) -> Result<(), Failure> {
    let sandboxes = Sandboxes::new(user.folders.clone());
    if sandboxes.exists(name) {
        let theirs = sandboxes.workspace(name).filter(|it| *it != workspace.root);
        return theirs.map_or(Ok(()), |workspace| {
            Err(SandboxError::Elsewhere {
                name: name.clone(),
                workspace,
            }
            .into())
        });
    }
    let is_kept = |other: &&Status| !other.name.is_throwaway_of(&workspace.name());
    if *kept == Kept::All
        && let Some(Status { name: other, .. }) =
            sandboxes.within(&workspace.root).iter().find(is_kept)
    {
        user.observer.notice(&format!(
            "this worktree has the sandbox {other} already, and {name} begins without its history; `cofferdam resume {other}` goes on with that one"
        ));
    }
    Ok(())
}

fn make_worktree(
    user: &User<'_>,
    settings: &mut Settings,
    here: &Workspace,
) -> Result<(), Failure> {
    let Some(branch) = &settings.options.branch else {
        return Ok(());
    };
    let config = &user.config.worktree;
    let (repository, from) = (repository_of(here)?, settings.options.from.as_deref());
    if from.is_some()
        && !settings.workspace.root.exists()
        && repository
            .commit_of(&format!("refs/heads/{branch}"))?
            .is_some()
    {
        user.observer.notice(&format!(
            "the branch {branch} exists already, so --from has no effect"
        ));
    }
    if !settings.workspace.root.exists() {
        cofferdam_trust::note_copy(&user.folders, here.project(), &settings.workspace.root)?;
        if here.root != here.project() {
            cofferdam_trust::note_copy(&user.folders, &here.root, &settings.workspace.root)?;
        }
    }
    let folder = config.folder_of(&user.folders, &settings.workspace.root);
    let (made, notices) = repository.ensure_worktree(branch, from, &folder, &config.copy)?;
    for text in notices {
        user.observer.notice(&text);
    }
    settings.workspace = beside(here, made);
    Ok(())
}

/// The image, built if need be, and what the project adds to the sandbox.
fn compose(
    user: &User<'_>,
    settings: &mut Settings,
    draft: &Spec,
    here: &Workspace,
    runtime: &dyn Runtime,
    purpose: Purpose,
) -> Result<(String, Additions), Failure> {
    let named = Named::new(
        &settings.options.build,
        settings.profile.as_ref(),
        &user.folders.cache,
    )?;
    let concerns = named.recipe.concerns()?;
    if purpose != Purpose::Preview {
        runtime.builder()?;
        make_worktree(user, settings, here)?;
    }
    let sandbox = sandbox(user, settings);
    let Settings {
        options,
        workspace,
        hide,
        env,
        network,
        ..
    } = settings;
    let mut composition = Composition::new(
        user,
        &options.build,
        workspace,
        named,
        hide.clone(),
        sandbox,
    )?;
    composition.check_services(runtime, draft)?;
    if purpose == Purpose::Preview {
        composition.announce(&concerns);
        let tag = composition.preview(Some(runtime))?.tag;
        return Ok((
            tag.unwrap_or_else(|| "IMAGE-TO-BE-BUILT".into()),
            composition.additions(None)?,
        ));
    }
    composition.permit_run()?;
    let built = composition.build(runtime, |_, _, built| Ok(built))?;
    // A warm start stays quiet: these were named when the image was made.
    if !built.cached {
        composition.announce(&concerns);
    }
    let additions = composition.additions(Some(&built))?;
    add_sources(
        user,
        network,
        env,
        &built.image_id,
        runtime,
        |own, of_image| composition.package_sources(own, of_image),
    )?;
    Ok((built.image_id, additions))
}

fn sandbox(
    user: &User<'_>,
    Settings {
        name, options, env, ..
    }: &Settings,
) -> Sandbox {
    let profiles = env
        .get("COMPOSE_PROFILES")
        .map(|it| it.to_string_lossy())
        .unwrap_or_default();
    Sandbox {
        volumes: volumes_of(&user.folders, name),
        profiles: profiles
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect(),
        has_engine: options.limits.nested_engine,
        has_image: options.image.is_some(),
    }
}

/// What `--compose` adds to an image that is run as it is.
fn services_alone(
    user: &User<'_>,
    settings: &Settings,
    draft: &Spec,
    runtime: Option<&dyn Runtime>,
) -> Result<Additions, Failure> {
    let Settings {
        options,
        workspace,
        hide,
        ..
    } = settings;
    if options.build.compose.is_empty() {
        return Ok(Additions::default());
    }
    let named = Named::new(&options.build, None, &user.folders.cache)?;
    let mut composition = Composition::new(
        user,
        &options.build,
        workspace,
        named,
        hide.clone(),
        sandbox(user, settings),
    )?;
    if let Some(runtime) = runtime {
        composition.check_services(runtime, draft)?;
        composition.permit_run()?;
    }
    composition.services_alone(runtime)
}

/// `choose` gets the user's package sources, and the image's.
fn add_sources(
    user: &User<'_>,
    network: &mut Network,
    env: &Environment,
    image: &str,
    runtime: &dyn Runtime,
    choose: impl FnOnce(Vec<Source>, Vec<Source>) -> Result<Vec<Source>, Failure>,
) -> Result<(), Failure> {
    if network.policy.mode == Mode::Packages {
        let own = sources::of_user(&user.folders.home, env);
        let mut chosen = choose(own, sources::of_image(user, image, runtime))?;
        chosen.append(&mut network.policy.sources);
        network.policy.sources = BTreeSet::from_iter(chosen).into_iter().collect();
    }
    Ok(())
}

fn start(user: &User<'_>, launch: Launch, supervision: Supervision) -> Result<Ready, Failure> {
    let Launch {
        plan,
        agent,
        home_files,
        dotfiles,
        steps,
        job,
        mut memo,
    } = launch;
    let (sandboxes, observer) = (Sandboxes::new(user.folders.clone()), user.observer);
    let main = plan
        .repository
        .as_ref()
        .filter(|it| it.git_dir() == it.common_dir());
    let session = std::thread::scope(|scope| {
        scope.spawn(|| {
            memo.began = main.and_then(|it| it.commit_of("HEAD").or_log("note the first commit")?)
        });
        Session::open(&sandboxes, &plan, supervision, &|text| {
            observer.notice(text)
        })
    })?;
    if session.is_founder() && plan.kept != Kept::Nothing {
        memo.save(&sandboxes, &plan.spec.name)?;
    }
    let (home, record) = (
        sandboxes.home(&plan.spec.name),
        sandboxes.home_record(&plan.spec.name),
    );
    let is_covered = |path: &Path| plan::is_covered(&plan.spec, path);
    // A command that joins must not take away what the first one has.
    let own = session.is_founder().then_some((String::new(), &dotfiles));
    for (owner, files) in own.into_iter().chain(agent.map(|name| (name, &home_files))) {
        cofferdam_agent::withdraw(&home, &record, &owner, files, is_covered)?;
    }
    cofferdam_agent::write_home(&home, &[dotfiles, home_files].concat())?;
    session.run_steps(&steps, &job, &|text| observer.notice(text), &|bytes| {
        observer.step_output(bytes)
    })?;
    Ok(Ready {
        name: plan.spec.name,
        session,
        job,
        detach: memo.options.detach,
    })
}
