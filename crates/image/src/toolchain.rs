//! The built-in toolchains: which a project needs, in which version, and from where.

mod languages;
pub(crate) mod range;

pub use self::languages::{Asked, Language, languages};

/// In install order. Each is the id of a built-in Feature.
pub const TOOLCHAINS: [&str; 6] = [
    TOOLS.id,
    PYTHON.id,
    NODE.id,
    RUST.id,
    GO.id,
    CONTAINER_RUNTIME.id,
];

/// What a recipe knows of one of its toolchains, beyond the options that the user gave.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hint {
    pub id: &'static str,
    pub asked: Option<Asked>,
    /// Nobody named it, so it is left out if the base has its own.
    pub is_implied: bool,
}

/// A built-in Feature whose version may be `system`.
#[derive(Debug)]
pub(crate) struct Toolchain {
    pub(crate) id: &'static str,
    /// Of the program that has the version.
    pub(crate) title: &'static str,
    pub(crate) version_option: &'static str,
    /// Each option that names a site, and its folder in a common mirror. The first is asked for
    /// all.
    pub(crate) mirrors: &'static [(&'static str, &'static str)],
    /// A path on that site.
    pub(crate) probe: &'static str,
    /// A base that sets one of these variables has this toolchain.
    pub(crate) variables: &'static [&'static str],
    /// So does one with any of these in its `PATH`.
    pub(crate) in_path: &'static [&'static str],
}

pub(crate) const ALL: [&Toolchain; 7] = [
    &AGENT,
    &TOOLS,
    &PYTHON,
    &NODE,
    &RUST,
    &GO,
    &CONTAINER_RUNTIME,
];

/// No toolchain to its users, but its gh is chosen in the same way. A distribution's is too old for
/// github.com.
pub(crate) const AGENT: Toolchain = Toolchain {
    id: "agent",
    ..TOOLS
};

pub(crate) const TOOLS: Toolchain = Toolchain {
    id: "tools",
    title: "gh",
    version_option: "ghVersion",
    mirrors: &[("ghMirror", "gh")],
    probe: "",
    variables: &[],
    in_path: &[],
};

const PYTHON: Toolchain = Toolchain {
    id: "python",
    title: "Python",
    version_option: "version",
    mirrors: &[("mirror", "python")],
    probe: "",
    variables: &["PYTHON_VERSION", "PYENV_ROOT", "VIRTUAL_ENV"],
    in_path: &["conda", "venv", "/python/"],
};

const NODE: Toolchain = Toolchain {
    id: "node",
    title: "Node",
    version_option: "version",
    mirrors: &[("mirror", "node")],
    probe: "index.tab",
    variables: &["NODE_VERSION", "NVM_DIR"],
    in_path: &["/node/"],
};

const RUST: Toolchain = Toolchain {
    id: "rust",
    title: "Rust",
    version_option: "version",
    mirrors: &[("mirror", "rust")],
    probe: "dist/channel-rust-stable.toml.sha256",
    variables: &["RUSTUP_HOME"],
    in_path: &["cargo/bin"],
};

const GO: Toolchain = Toolchain {
    id: "go",
    title: "Go",
    version_option: "version",
    mirrors: &[("mirror", "go")],
    probe: "go1.23.12.linux-amd64.tar.gz.sha256",
    variables: &["GOLANG_VERSION", "GOROOT"],
    in_path: &["/usr/local/go/bin"],
};

const CONTAINER_RUNTIME: Toolchain = Toolchain {
    id: "container-runtime",
    title: "Docker",
    version_option: "version",
    mirrors: &[
        ("mirror", "docker"),
        ("composeMirror", "compose"),
        ("kindMirror", "kind"),
        ("kubectlMirror", "kubernetes"),
    ],
    probe: "linux/static/stable/",
    variables: &[],
    in_path: &[],
};
