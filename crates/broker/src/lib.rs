//! The sandbox's only way out: egress rules and the proxy that applies them.
