//! Git in the sandbox. So far the repository is only hidden.

use cofferdam_diagnostic::Failure;
use cofferdam_engine::Mount;
use cofferdam_git::Repository;
use cofferdam_wire::Channel;

use crate::state::SandboxFolder;
use crate::supervisor::Notices;
use crate::{Plan, Report};

pub(crate) struct Prepared;
pub(crate) struct Git;

pub(crate) fn mounts(_plan: &Plan, repository: Option<&Repository>) -> Result<Vec<Mount>, Failure> {
    Ok(repository.map(|found| Mount::Hide { target: found.common_dir().to_owned() }).into_iter().collect())
}

pub(crate) fn prepare(plan: &Plan) -> Result<(Prepared, Vec<Mount>), Failure> {
    Ok((Prepared, mounts(plan, Repository::discover(&plan.workspace)?.as_ref())?))
}

impl Prepared {
    pub(crate) fn watch(self, _channel: Channel, _notices: Notices) -> Git {
        Git
    }
}

impl Git {
    pub(crate) async fn sync(&self) -> Result<Report, Failure> {
        Ok(Report::default())
    }

    pub(crate) async fn finish(&self) -> Result<Report, Failure> {
        Ok(Report::default())
    }
}

pub(crate) fn recover(_folder: &SandboxFolder) -> Result<Report, Failure> {
    Ok(Report::default())
}

pub(crate) fn forget(_folder: &SandboxFolder) -> Result<(), Failure> {
    Ok(())
}
