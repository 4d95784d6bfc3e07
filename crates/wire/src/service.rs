//! What a sandbox's containers are told about each other.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Where the private engine listens, and where the sandbox's commands find it.
pub const ENGINE_SOCKET: &str = "/run/docker.sock";
pub const ENGINE_DATA: &str = "/var/lib/docker";
/// The first three bytes of each address on the link between the containers. Some servers take
/// only a private address for a neighbour's.
pub const SUBNET: [u8; 3] = [172, 31, 254];
/// A frame on that link is its length, as a big-endian `u16`, and then its bytes.
pub const LONGEST_FRAME: usize = 32 << 10;
/// Where the addresses of an IPv4 packet's source and destination lie in a frame.
pub const FRAME_ADDRESSES: std::ops::Range<usize> = 26..34;

/// What a container is to its sandbox.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    /// Where the user's commands run.
    #[default]
    Main,
    /// `user` is `USER[:GROUP]`, by the image's names or by numbers. Empty is root.
    Service { user: String, workdir: PathBuf },
    /// Its commands are root only in a user namespace.
    Engine,
}

/// A container's place on the link, whose frames the supervisor carries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peers {
    pub address: Ipv4Addr,
    /// In lower case. Its own are among them.
    pub names: Vec<(String, Ipv4Addr)>,
}
