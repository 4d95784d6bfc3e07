//! Published Features: fetching them from OCI registries and tarball URLs, and publishing them.

mod archive;
mod credentials;
mod error;
mod oci;
mod package;
mod store;
mod transfer;

pub use error::RegistryError;
pub use oci::{Published, publish};
pub use package::Collection;
pub use store::{Fetched, Freshness, Store};

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", cofferdam_store::digest(bytes, 64))
}
