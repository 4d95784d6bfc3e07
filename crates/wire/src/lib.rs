//! The channel between supervisor and guest.
