//! Which containers reach each other, and which wait for which.

use cofferdam_compose::{Condition, Membership, Network, Service};
use cofferdam_spec::service::{Awaited, Borrow, MAIN, Member, Until, Wiring};
use indexmap::IndexMap;

use super::Decision;
use crate::compose::Compose;

/// Each with its name. The sandbox's own container may play no service.
pub(super) struct Members<'a>(Vec<(&'a str, Option<&'a Service>)>);

impl<'a> Members<'a> {
    pub(super) fn of(compose: &'a Compose) -> Self {
        let own = compose
            .primary
            .as_ref()
            .map(|(name, it)| (name.as_str(), Some(it)));
        let others = compose
            .others
            .iter()
            .map(|(name, it)| (name.as_str(), Some(it)));
        Self(
            [own.unwrap_or(("cofferdam", None))]
                .into_iter()
                .chain(others)
                .collect(),
        )
    }

    fn named(&self, name: &str) -> Option<Member> {
        self.0
            .iter()
            .position(|(known, service)| *known == name && service.is_some())
    }

    fn network(&self, member: Member) -> &'a Network {
        self.0[member].1.map_or(&Network::Host, |it| &it.network)
    }

    /// The one whose localhost it shares. The sandbox stands for the host.
    fn home(&self, mut member: Member) -> Member {
        for _ in &self.0 {
            member = match self.network(member) {
                Network::Of(name) => self.named(name).unwrap_or(member),
                Network::Host => MAIN,
                Network::Joined(_) | Network::None => member,
            };
        }
        member
    }

    /// `None` is all of them.
    fn joined(&self, member: Member) -> Option<IndexMap<String, Membership>> {
        match self.network(self.home(member)) {
            Network::Joined(all) => Some(all.clone()),
            Network::None => Some(IndexMap::new()),
            Network::Host | Network::Of(_) => None,
        }
    }

    pub(super) fn is_online(&self, member: Member) -> bool {
        self.joined(member)
            .is_none_or(|all| all.values().any(|it| !it.is_internal))
    }

    pub(super) fn wiring(&self, member: Member) -> Wiring {
        let (mut wiring, own) = (Wiring::default(), self.joined(member));
        for (from, (name, service)) in self.0.iter().enumerate().filter(|_| self.0.len() > 1) {
            let is_housemate = self.home(from) == self.home(member);
            let mut shared = self.joined(from);
            if let Some((shared, own)) = shared.as_mut().zip(own.as_ref()) {
                shared.retain(|network, _| own.contains_key(network));
            }
            let is_cut_off = [&shared, &own]
                .iter()
                .any(|it| it.as_ref().is_some_and(IndexMap::is_empty));
            if is_housemate || !is_cut_off {
                let aliases = shared.iter().flatten().flat_map(|(_, it)| &it.aliases);
                let aliases = aliases
                    .map(String::as_str)
                    .filter(|_| self.home(from) == from);
                wiring.names.extend(
                    [*name]
                        .into_iter()
                        .chain(aliases)
                        .map(|it| (it.to_lowercase(), from)),
                );
            }
            if is_housemate && from != member {
                wiring.borrows.push(Borrow { from, port: None });
            }
            for port in service
                .iter()
                .flat_map(|it| &it.ports)
                .filter(|_| member == MAIN && from != MAIN)
            {
                let port = Some((port.published.unwrap_or(port.target), port.target));
                wiring.borrows.push(Borrow { from, port });
            }
        }
        wiring.names.sort();
        wiring.names.dedup_by(|one, other| one.0 == other.0);
        wiring.names.retain(|(name, _)| name != "localhost");
        wiring
    }

    pub(super) fn awaited(&self, service: &Service) -> Vec<Awaited> {
        let each = service.depends_on.iter().filter_map(|(name, it)| {
            let member = self.named(name)?;
            let until = match it.condition {
                Condition::Healthy if member != MAIN => Until::Healthy,
                Condition::Completed if member != MAIN => Until::Completed,
                _ => Until::Started,
            };
            Some(Awaited {
                member,
                until,
                is_required: it.required,
            })
        });
        each.collect()
    }
}

impl Decision<'_, '_> {
    /// Puts a service's port on the sandbox's localhost. Returns whether there is such a service.
    pub(super) fn borrow(&mut self, service: &str, port: u16) -> bool {
        let from = self
            .compose
            .and_then(|(it, _)| Members::of(it).named(service));
        let borrow = from.filter(|it| *it != MAIN).map(|from| Borrow {
            from,
            port: Some((port, port)),
        });
        self.result.services.wiring.borrows.extend(borrow);
        from.is_some()
    }

    /// The commands wait for each service that does not wait for them. They fail with one that the
    /// primary service depends on, or else with any.
    pub(super) fn await_services(&mut self) {
        let Some((compose, _)) = self.compose else {
            return;
        };
        let (all, may_fail) = (&self.result.services.all, self.is_anything_withheld());
        let mut later = vec![MAIN];
        for _ in all {
            let due = (1..).zip(all).filter(|(member, it)| {
                !later.contains(member) && it.after.iter().any(|it| later.contains(&it.member))
            });
            later.extend(Vec::from_iter(due.map(|(member, _)| member)));
        }
        let is_required = compose.primary.is_none();
        let each = (1..=all.len()).filter(|it| !later.contains(it));
        let mut after = Vec::from_iter(each.map(|member| Awaited {
            member,
            until: Until::Healthy,
            is_required,
        }));
        after.extend(
            compose
                .primary
                .iter()
                .flat_map(|(_, it)| Members::of(compose).awaited(it)),
        );
        for awaited in &mut after {
            awaited.is_required &= !may_fail;
        }
        self.result.services.after = after;
    }
}
