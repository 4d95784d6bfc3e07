//! What a sandbox cannot have if its workspace is copied.

use cofferdam_runtime::{ClusterError, EngineError, Runtime, Sharing};
use cofferdam_spec::Spec;

use crate::options::RunOptions;

/// Whether the workspace is to be copied.
pub(crate) fn choose(options: &RunOptions, runtime: &dyn Runtime) -> Result<bool, EngineError> {
    if !runtime.is_cluster() && !options.limits.nodes.is_empty() {
        return Err(ClusterError::NoNodes.into());
    } else if runtime.is_cluster() && options.image.is_none() && options.push.is_none() {
        return Err(ClusterError::Unpushed.into());
    }
    match runtime.sharing() {
        Sharing::Mounts if options.copy => Err(EngineError::CannotCopy {
            name: runtime.endpoint().name,
        }),
        sharing => Ok(options.copy || sharing == Sharing::Copies),
    }
}

pub(super) fn check(spec: &Spec, options: &RunOptions) -> Result<(), EngineError> {
    let requested = spec.mounts.iter().filter(|it| it.is_requested());
    let what = match requested.filter_map(|it| it.writable_source()).next() {
        _ if !spec.copied => return Ok(()),
        _ if spec.limits.nested_engine => "--nested-docker".into(),
        _ if spec.linked || !options.build.compose.is_empty() => "services".into(),
        Some(source) => format!("a writable mount of {}", source.display()),
        None => return Ok(()),
    };
    Err(EngineError::NotCopied { what })
}
