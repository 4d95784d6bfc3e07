//! The sandbox's end of a copied folder. It lists, reads and writes files as it is told, and decides
//! nothing: the host does, in `cofferdam-copy`.

mod listing;
pub mod protocol;
mod server;

pub use listing::{
    DRAFTS, Form, Kind, Listing, Name, Stamp, is_within, join, list, path_of, settled,
};
pub use server::serve;
