//! The image's shell, in a container that waits for the guest.

use cofferdam_wire::link::{BOOT_FOLDER, BOOT_GUEST};

use super::kubectl::Kubectl;
use super::pod::BOOT;
use crate::cluster_error::ClusterError;
use crate::guest;

const DONE: &str = "cofferdam-done";

pub(super) struct Shell {
    kubectl: Kubectl,
    pod: String,
}

impl Shell {
    pub(super) fn new(kubectl: &Kubectl, pod: &str) -> Self {
        Self {
            kubectl: kubectl.clone(),
            pod: pod.to_owned(),
        }
    }

    /// With `sends_guest`, that comes first.
    pub(super) fn run(&self, script: &str, sends_guest: bool) -> Result<(), ClusterError> {
        self.exec(script, "", sends_guest)
    }

    /// Runs `script`, and then lets the container go on.
    pub(super) fn release(&self, script: &str, sends_guest: bool) -> Result<(), ClusterError> {
        self.exec(
            &format!("{script}\n: >{BOOT_FOLDER}/go"),
            "kill -USR1 1",
            sends_guest,
        )
    }

    /// It goes by a printed word, since `last` may end the container, and so itself.
    fn exec(&self, script: &str, last: &str, sends_guest: bool) -> Result<(), ClusterError> {
        let (mut args, mut first) = (vec!["exec", &self.pod, "--container", BOOT], String::new());
        if sends_guest {
            args.push("--stdin");
            first = format!("cat >{BOOT_GUEST}; chmod 555 {BOOT_GUEST}");
        }
        let script = format!("set -e\n{first}\n{script}\necho {DONE}\n{last}");
        args.extend(["--", "sh", "-c", &script]);
        match self
            .kubectl
            .attempt(&args, sends_guest.then(|| guest::GUEST.to_vec()))
        {
            (printed, _) if printed.contains(DONE) => Ok(()),
            (_, Some(failure)) => Err(failure),
            (words, None) => Err(ClusterError::NotStarted { words }),
        }
    }
}
