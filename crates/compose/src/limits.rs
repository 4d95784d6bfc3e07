//! What bounds the time and memory that a load takes.

/// A caller need read no more of a file than one byte past this.
pub const MAX_FILE_BYTES: usize = 1 << 20;
pub(crate) const MAX_FILES: usize = 32;
pub(crate) const MAX_DEPTH: usize = 64;
pub(crate) const MAX_SERVICES: usize = 64;
pub(crate) const MAX_PORTS: usize = 256;
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Limit {
    #[error("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    FileBytes,
    #[error("more than {MAX_FILES} files would be read")]
    Files,
    #[error("the nesting is more than {MAX_DEPTH} deep")]
    Depth,
    #[error("there are more than {MAX_SERVICES} services")]
    Services,
    #[error("the service has more than {MAX_PORTS} ports")]
    Ports,
    #[error("there are more than {MAX_NODES} values once aliases and `extends` are expanded")]
    Nodes,
    #[error("there is more than {} MiB of text once aliases and variables are expanded", MAX_TEXT_BYTES >> 20)]
    Text,
}

/// What all the files have used. Whatever copies part of the input spends from it.
#[derive(Default)]
pub(crate) struct Budget {
    nodes: usize,
    text_bytes: usize,
}

impl Budget {
    pub(crate) fn spend(&mut self, nodes: usize, text_bytes: usize) -> Result<(), Limit> {
        self.nodes = self.nodes.saturating_add(nodes);
        self.text_bytes = self.text_bytes.saturating_add(text_bytes);
        if self.nodes > MAX_NODES {
            Err(Limit::Nodes)
        } else if self.text_bytes > MAX_TEXT_BYTES {
            Err(Limit::Text)
        } else {
            Ok(())
        }
    }
}
