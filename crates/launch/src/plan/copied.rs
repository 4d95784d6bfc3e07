//! What a sandbox cannot have if its workspace is copied.

use cofferdam_diagnostic::Failure;
use cofferdam_image::Composer;
use cofferdam_runtime::builder::is_image_id;
use cofferdam_runtime::{ClusterError, EngineError, Runtime, Sharing};
use cofferdam_spec::service::Service;
use cofferdam_spec::{Mount, Spec};

use crate::options::RunOptions;
use crate::user::User;

/// Whether the workspace is to be copied.
pub(crate) fn choose(options: &RunOptions, runtime: &dyn Runtime) -> Result<bool, EngineError> {
    let is_built =
        options.image.as_deref().is_none_or(is_image_id) || !options.build.compose.is_empty();
    if !runtime.is_cluster() && !options.limits.nodes.is_empty() {
        return Err(ClusterError::NoNodes.into());
    } else if runtime.is_cluster() && is_built && options.push.is_none() {
        return Err(ClusterError::Unpushed.into());
    }
    match runtime.sharing() {
        Sharing::Mounts if options.copy => Err(EngineError::CannotCopy {
            name: runtime.endpoint().name,
        }),
        sharing => Ok(options.copy || sharing == Sharing::Copies),
    }
}

pub(super) fn check(spec: &Spec) -> Result<(), EngineError> {
    let mut requested = spec.mounts.iter().filter(|it| it.is_requested());
    let what = match requested.find_map(Mount::writable_source) {
        _ if !spec.copied => return Ok(()),
        _ if spec.limits.nested_engine => "--nested-docker".into(),
        Some(source) => format!("a writable mount of {}", source.display()),
        None => return Ok(()),
    };
    Err(EngineError::NotCopied { what })
}

/// Its binds are copied in once. What it wrote to a folder would be lost without a word.
pub(super) fn check_service(spec: &Spec, service: &Service) -> Result<(), EngineError> {
    let mut writable = service.mounts.iter().filter_map(Mount::writable_source);
    match writable.find(|it| spec.copied && !it.is_file()) {
        Some(source) => Err(EngineError::NotCopied {
            what: format!(
                "the service {}'s writable bind of {}",
                service.side.name,
                source.display()
            ),
        }),
        None => Ok(()),
    }
}

/// Gives a cluster these images of a local engine.
pub(crate) fn push<'a>(
    user: &User<'_>,
    options: &RunOptions,
    runtime: &dyn Runtime,
    images: impl Iterator<Item = &'a mut String>,
) -> Result<(), Failure> {
    let report = |event| user.observer.build_event(&event);
    for image in images.filter(|_| runtime.is_cluster()) {
        let unpushed = || EngineError::from(ClusterError::Unpushed);
        let repository = options.push.as_ref().ok_or_else(unpushed)?;
        let composer = Composer::new(
            runtime.builder()?,
            &user.folders,
            &options.build.building,
            &report,
        );
        let pushed = composer.push(image, repository);
        user.observer.build_ended(pushed.is_ok());
        *image = pushed?.digest;
    }
    Ok(())
}
