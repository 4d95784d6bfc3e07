//! Which of a stack's services run.

use std::collections::BTreeSet;

use cofferdam_compose::Stack;
use cofferdam_devcontainer::config::Compose;

pub(super) fn running(
    stack: &Stack,
    written: Option<&Compose>,
    profiles: &[String],
) -> Result<BTreeSet<String>, String> {
    let is_active =
        |own: &[String]| own.is_empty() || profiles.iter().any(|it| it == "*" || own.contains(it));
    let mut due = match written
        .and_then(|it| it.run_services.as_ref())
        .filter(|it| !it.is_empty())
    {
        Some(named) => Vec::from_iter(named),
        None => (stack.services.iter())
            .filter_map(|(name, it)| is_active(&it.profiles).then_some(name))
            .collect(),
    };
    due.extend(written.map(|it| &it.service));
    let mut running = BTreeSet::new();
    while let Some(name) = due.pop() {
        let service = stack
            .services
            .get(name)
            .ok_or_else(|| format!("there is no service named {name:?}"))?;
        if running.insert(name.clone()) {
            let is_on = |name: &String| {
                stack
                    .services
                    .get(name)
                    .is_some_and(|it| is_active(&it.profiles))
            };
            let needed = service
                .depends_on
                .iter()
                .filter(|(name, it)| it.required || is_on(name));
            due.extend(needed.map(|(name, _)| name));
        }
    }
    Ok(running)
}
