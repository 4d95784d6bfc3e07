//! The options that say what a sandbox may reach.

use std::str::FromStr;

use crate::options::NetworkOptions;
use cofferdam_diagnostic::{Diagnose, Failure};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Network")]
pub(super) struct NetworkFlags {
    /// packages, allowlist, public, none, or direct for the engine's own network [default: packages]
    #[arg(long, value_name = "MODE")]
    net: Option<String>,
    /// Allow a host, or *.DOMAIN. localhost:PORT is the host's, and appears on that port inside
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,
    /// As --allow, for reading only
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_read: Vec<String>,
    /// Refuse a host, or *.DOMAIN, whatever allows it
    #[arg(long, value_name = "HOST[:PORT]")]
    deny: Vec<String>,
    /// Keep $NAME on the host, and add it to requests for these hosts. Further fields:
    /// header=HEADER, command=COMMAND
    #[arg(long, value_name = "NAME=HOST[:PORT][,…]")]
    secret: Vec<String>,
    /// Forward a port of the host's loopback to a port inside
    #[arg(long, value_name = "[HOSTPORT:]PORT")]
    publish: Vec<String>,
}

impl NetworkFlags {
    pub(super) fn options(&self) -> Result<NetworkOptions, Failure> {
        Ok(NetworkOptions {
            mode: self.net.as_deref().map(str::parse).transpose()?,
            allow: parse_all(&self.allow)?,
            allow_read: parse_all(&self.allow_read)?,
            deny: parse_all(&self.deny)?,
            secrets: parse_all(&self.secret)?,
            publish: parse_all(&self.publish)?,
        })
    }
}

/// clap would give the errors no code, and would repeat a secret's value that was pasted by
/// mistake.
pub fn parse_all<T: FromStr<Err: Diagnose>>(texts: &[String]) -> Result<Vec<T>, Failure> {
    texts.iter().map(|text| Ok(text.parse()?)).collect()
}
