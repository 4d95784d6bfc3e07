//! The plumbing that the other crates share.

pub mod child;
pub mod confined;
mod error;
pub mod files;
mod folders;
pub mod keyed;
pub mod listings;
pub mod lock;
pub mod secrecy;
pub mod socket;
pub mod text;
pub mod versioned;

pub use confined::Confined;
pub use error::StoreError;
pub use folders::{Folders, make_private};
pub use keyed::Keyed;
pub use listings::Listings;
pub use lock::Lock;

use sha2::{Digest, Sha256};

/// The first `digits` of the SHA-256 of `bytes`, in hex.
pub fn digest(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    let mut text = hex::encode(Sha256::digest(bytes));
    text.truncate(digits);
    text
}
