//! Composes an image from a base and Features.
