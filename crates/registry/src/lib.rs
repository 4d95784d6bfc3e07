//! Published Features: fetching them from OCI registries and tarball URLs, and publishing them.
//! It also makes the other requests that the host sends for a build, those for images among them.

mod archive;
mod credentials;
mod error;
mod npm;
mod oci;
mod package;
mod store;
mod transfer;
mod vendor;

pub use error::{Fault, RegistryError};
pub use npm::Npm;
pub use oci::{Published, Remote, publish};
pub use package::Collection;
pub use store::{Fetched, Freshness, Store};
pub use vendor::answering;

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", cofferdam_store::digest(bytes, 64))
}
