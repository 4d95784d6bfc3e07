//! A sandbox's only way out: it judges each connection, adds secrets, and keeps a log.
//!
//! [`Policy`] decides and does nothing. A [`Broker`] serves byte streams that come from the
//! sandbox, and reaches the world only through a [`Dialler`].

mod address;
mod broker;
mod certificate;
mod credentials;
mod dial;
mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod gate;
mod headers;
mod host;
mod http;
mod leads;
mod lfs;
pub mod log;
mod login;
mod lookup;
mod mask;
mod mode;
mod parse;
mod policy;
mod pool;
mod push;
mod reading;
mod realms;
mod refusal;
mod rule;
mod secret;
mod source;
mod tunnel;
mod upstream;

pub use broker::{Broker, Config};
pub use dial::{Dialler, Io, Pending, SystemDialler};
pub use error::BrokerError;
pub use gate::Owner;
pub use host::{Host, Target};
pub use login::Login;
pub use mode::Mode;
pub use policy::{Access, Permit, Policy};
pub use rule::Rule;
pub use secret::{Secret, Unlocked};
pub use source::{Index, Source};
pub use upstream::Outside;
