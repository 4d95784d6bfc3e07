//! PID 1 in the container.
