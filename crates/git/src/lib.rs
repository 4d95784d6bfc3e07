//! A private git dir for the sandbox, kept in step with the host's repository.
