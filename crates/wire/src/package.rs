//! The distribution's packages, which a command may have installed by name.

/// The most names in one request, and in what a sandbox remembers.
pub const LIMIT: usize = 256;

/// Debian's rule for names, but that apt reads a final `-` as a removal.
pub fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    (2..=128).contains(&name.len())
        && name.starts_with(is_plain)
        && !name.ends_with('-')
        && name.chars().all(|c| is_plain(c) || "+-.".contains(c))
}

/// What became of one name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Installed,
    Present,
    Unknown,
}

impl Fate {
    /// The installer prints it, and both the command and the supervisor read it.
    pub fn line(self, name: &str) -> String {
        match self {
            Self::Installed => format!("installed {name}"),
            Self::Present => format!("{name} is installed already"),
            Self::Unknown => format!("the image's sources have no package named {name}"),
        }
    }
}
