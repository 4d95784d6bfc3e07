//! A project's ports, and the rules that the user has granted it.

use cofferdam_broker::BrokerError;

use super::{Network, Publish, publish};

impl Network {
    /// The user's own ports and rules come first: what would clash with them is left out.
    pub(crate) fn add_project(&mut self, ports: &[(u16, u16)], allow: &[String]) -> Result<(), BrokerError> {
        for rule in if self.policy.mode.is_brokered() { allow } else { &[] } {
            match self.policy.permit(rule.parse()?) {
                Ok(()) | Err(BrokerError::Denied { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        for &(host_port, port) in ports {
            let wanted = Publish { port, host_port };
            let loops = self.policy.allow.iter().any(|rule| publish::check_free(&[wanted], rule).is_err());
            if !loops && !self.publish.iter().any(|other| other.port == port || other.host_port == host_port)
            {
                self.publish.push(wanted);
            }
        }
        Ok(())
    }
}
