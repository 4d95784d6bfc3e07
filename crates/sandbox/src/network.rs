//! The sandbox's way out. So far there is none.

use cofferdam_diagnostic::Failure;
use cofferdam_engine::Container;
use cofferdam_wire::{Environment, Setup, Stream};
use serde::{Deserialize, Serialize};

use crate::{Plan, container};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Network {}

#[derive(Clone)]
pub(crate) struct Egress;

impl Egress {
    pub(crate) fn new(_plan: &Plan) -> Result<Self, Failure> {
        Ok(Self)
    }

    pub(crate) fn setup(&self, container: &Container) -> Setup {
        container::setup(container, Environment::new(), cofferdam_wire::Network { host_ports: Vec::new() })
    }

    pub(crate) async fn serve(self, _stream: Stream) {}
}
