//! A plan's containers, by number.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{Description, Runtime};
use cofferdam_spec::service::{MAIN, Member, Service, Wiring};
use cofferdam_spec::{Mount, Spec};
use cofferdam_wire::service::{Part, SUBNET};

use super::Plan;

/// Programs take the first for a gateway's.
pub(crate) fn address_of(member: Member) -> Ipv4Addr {
    let [a, b, c] = SUBNET;
    Ipv4Addr::new(a, b, c, u8::try_from(member + 2).unwrap_or_default())
}

impl Plan {
    pub(crate) fn members(&self) -> RangeInclusive<Member> {
        MAIN..=self.services.all.len()
    }

    /// `None` for the sandbox's own container.
    pub(crate) fn service(&self, member: Member) -> Option<&Service> {
        self.services.all.get(member.checked_sub(1)?)
    }

    pub(crate) fn wiring(&self, member: Member) -> &Wiring {
        self.service(member)
            .map_or(&self.services.wiring, |it| &it.wiring)
    }

    pub(crate) fn engine(&self) -> Option<Member> {
        self.members().find(|it| {
            self.service(*it)
                .is_some_and(|it| it.side.part == Part::Engine)
        })
    }

    /// Its mounts are not merged yet.
    pub(crate) fn spec_of(&self, member: Member) -> Spec {
        let Some(service) = self.service(member) else {
            return self.spec.clone();
        };
        Spec {
            name: self.spec.name.clone(),
            image: service.image.clone(),
            mounts: service.mounts.clone(),
            limits: service.limits.clone(),
            networked: false,
            transport: self.spec.transport,
            // All that the engine keeps is in its volume.
            kept: self.spec.kept && service.side.part != Part::Engine,
            side: Some(service.side.clone()),
            copied: self.spec.copied,
            linked: !service.wiring.names.is_empty(),
        }
    }

    pub(crate) fn describe_service(
        &self,
        member: Member,
        git: &[Mount],
        runtime: &dyn Runtime,
    ) -> Result<Description, Failure> {
        let spec = self.spec_of(member);
        let all = [&spec.mounts, git].concat();
        let mounts = match self.engine() == Some(member) {
            true => cofferdam_spec::merge(&all)?,
            false => cofferdam_spec::merge_for_service(&all)?,
        };
        Ok(runtime.describe(&Spec { mounts, ..spec }, &self.folders)?)
    }
}
