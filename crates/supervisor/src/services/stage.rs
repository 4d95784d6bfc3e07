//! How far a service has come.

use cofferdam_runtime::Description;
use cofferdam_spec::service::Until;
use cofferdam_wire::Channel;
use tokio::sync::watch;

use crate::state::ServiceState;

/// A service's container that is running.
#[derive(Clone)]
pub(crate) struct Open {
    pub(crate) channel: Channel,
    pub(crate) description: Description,
}

#[derive(Clone, Default)]
pub(super) struct Stage {
    pub(super) open: Option<Open>,
    pub(super) state: ServiceState,
    pub(super) exit_status: Option<u8>,
    pub(super) has_started: bool,
    /// It has passed its check once, or has none.
    pub(super) was_healthy: bool,
    pub(super) has_complained: bool,
    /// Why nobody should wait for it any longer.
    pub(super) failure: Option<String>,
}

impl Stage {
    pub(super) fn has_reached(&self, until: Until) -> bool {
        match until {
            Until::Started => self.has_started,
            Until::Healthy => self.was_healthy || self.exit_status == Some(0),
            Until::Completed => self.exit_status == Some(0),
        }
    }
}

pub(super) async fn wait(mut stage: watch::Receiver<Stage>, until: Until) -> Result<(), String> {
    let settled = stage.wait_for(|it| it.has_reached(until) || it.failure.is_some());
    let stage = settled.await.map_err(|gone| gone.to_string())?;
    let failure = stage.failure.clone().filter(|_| !stage.has_reached(until));
    failure.map_or(Ok(()), Err)
}
