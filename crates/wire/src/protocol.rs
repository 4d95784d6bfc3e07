//! What supervisor and guest say to each other. The guest is embedded in the supervisor's
//! binary, so both ends are always of one version.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Network, NetworkCall};

/// Holds the guest and its channel.
pub const OWN_FOLDER: &str = "/.cofferdam";
/// Where the guest is mounted.
pub const GUEST_PATH: &str = "/.cofferdam/guest";
/// Where the folder that holds [`CHANNEL_SOCKET`] is mounted.
pub const CHANNEL_FOLDER: &str = "/.cofferdam/channel";
pub const CHANNEL_SOCKET: &str = "socket";
/// Where the workspace is copied, this is the user's, and holds what has no other place.
pub const COPY_FOLDER: &str = "/.cofferdam/copy";

/// After `stdio`, makes the guest an ordinary process that needs no container, and contains
/// nothing. It ends all that it started when the channel closes or it gets SIGTERM, and cannot
/// after SIGKILL.
pub const PLAIN_FLAG: &str = "--plain";
/// Names a plain guest's own folder to its commands. It is first on their PATH, and holds `guest`.
pub const GUEST_FOLDER_VARIABLE: &str = "COFFERDAM_GUEST_FOLDER";

/// Engines copy these from the host's settings into containers, passwords included, unless they are
/// set.
pub const PROXY_VARIABLES: [&str; 10] = [
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "FTP_PROXY",
    "ftp_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];

/// The longest commit or tag that is signed.
pub const MAX_SIGNED: usize = 1 << 20;

pub type Environment = BTreeMap<String, OsString>;

/// What carries the channel. Its name is the guest's first argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Socket,
    Stdio,
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::Socket => "socket",
            Self::Stdio => "stdio",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Socket, Self::Stdio]
            .into_iter()
            .find(|transport| transport.name() == name)
    }
}

/// The first message on a stream that the supervisor opens.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToGuest {
    /// Comes first, and once. The answer is a [`crate::walls::SetupAnswer`].
    Setup(Box<Setup>),
    /// [`Control`] and [`Event`] messages follow. Closing the stream kills the command.
    Start(Job),
    /// As `Start`, for the guest's own installer of these packages.
    Install(Vec<String>),
    /// The bytes of one standard stream follow.
    Stdio { process: u64, which: Stdio },
    /// Opens a route, or connects to a port inside.
    Network(NetworkCall),
    /// Waits for a command's next [`Callback`], which an [`Answer`] follows.
    Callback,
    /// Stops every process until the stream closes. An empty answer says that they have stopped.
    Hold,
    /// The answer is an [`Activity`].
    Activity,
    /// Stops every process while a disk is nearly full. [`Disk`] messages follow.
    WatchDisks,
    /// An empty message follows whenever the kernel has killed a process for want of memory.
    WatchMemory,
    /// Asks every command to end.
    Dismiss,
    /// The words of `cofferdam-replica` follow.
    Copy,
}

/// The first message on a stream that the guest opens. The connection's bytes follow.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToHost {
    /// A connection to the HTTP proxy.
    Proxy,
    /// A plain TCP connection.
    Direct { host: String, port: u16 },
    /// A connection to a port of [`NetworkCall::Borrow`].
    Borrowed { port: u16 },
    /// A connection to the private engine.
    Engine,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    pub part: crate::service::Part,
    pub uid: u32,
    pub gid: u32,
    pub home: PathBuf,
    pub mount_points: Vec<PathBuf>,
    /// Mounts that belong to the sandbox alone, such as the home.
    pub private_folders: Vec<PathBuf>,
    /// Mounts in which root is to leave nothing of its own, the workspace first.
    pub own_folders: Vec<PathBuf>,
    /// The capabilities that the guest has only to add a link, and must then give up.
    pub borrowed: Vec<String>,
    /// Groups to join besides the account's own, for the sake of devices.
    pub groups: Vec<u32>,
    pub sudo: bool,
    /// Paths at which a program of the image is to appear.
    pub links: Vec<(PathBuf, String)>,
    /// For every command, on top of the image's variables.
    pub env: Environment,
    pub network: Network,
    pub project: crate::ProjectSetup,
    pub walls: crate::walls::Walls,
    pub copy: CopySetup,
    /// The guest is the user already, and can change nothing of the image's.
    pub is_rootless: bool,
}

/// What the guest makes in place of mounts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CopySetup {
    /// They are to be the user's. None is in another.
    pub folders: Vec<PathBuf>,
    /// Each with the path that it leads to.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// Whether anything inside has written to a disk in the last second or so.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    Quiet,
    Writing,
    /// This kernel keeps no count for the workspace's file system.
    Unknown,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Disk {
    /// `free` is in bytes.
    Paused {
        free: u64,
    },
    Resumed,
}

/// The guest's first argument where it puts masks and guards in another container. Each further
/// one is a letter of these, and a path.
pub const COVER_ROLE: &str = "cover";
pub const COVER_HIDDEN: char = 'h';
pub const COVER_READ_ONLY: char = 'r';
/// Holds the rule of the zone in `TZ`, for an image that lacks the zone's file.
pub const ZONE_RULE_VARIABLE: &str = "COFFERDAM_TZ_RULE";

/// One command to run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<OsString>,
    pub env: Environment,
    pub cwd: PathBuf,
    pub terminal: Option<Terminal>,
    /// With the guest's own capabilities.
    pub as_root: bool,
    /// In a service, `USER[:GROUP]` in place of its own.
    pub user: Option<String>,
}

/// A terminal on stdout, and on whichever other streams are marked. The rest are pipes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Terminal {
    pub size: Size,
    pub stdin: bool,
    pub stderr: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
    pub pixel_width: u16,
    pub pixel_height: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stdio {
    In,
    Out,
    Err,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Control {
    Signal(Signal),
    Resize(Size),
}

/// By name, since the numbers differ between the host's system and Linux.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    Hangup,
    Interrupt,
    Quit,
    Terminate,
    User1,
    User2,
    Continue,
    Resize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Started {
        process: u64,
    },
    NotStarted(NotStarted),
    /// A signal such as Ctrl-Z's stopped it.
    Suspended,
    /// It failed, and meanwhile the kernel killed a process for want of memory. `Exited` follows.
    OutOfMemory,
    /// The status as a shell gives it: 128+N for a signal.
    Exited {
        status: u8,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum NotStarted {
    NotFound,
    NotExecutable { reason: String },
    Other { reason: String },
}

/// What a command in the sandbox asks of the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Callback {
    State(AgentState),
    /// The agent has started. It may be about to take a prompt from its command line.
    Ready,
    /// The distribution's packages, by name.
    Install(Vec<String>),
    /// Asks for the last connections that were refused.
    Refused,
    /// Asks for a signature of the `length` bytes that follow. `key` is git's `user.signingkey`.
    Sign {
        key: String,
        length: usize,
    },
    /// `stub` is the number in the script that was called.
    HostCommand {
        stub: usize,
        args: Vec<String>,
    },
}

/// What an agent's own hooks report.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum AgentState {
    Working,
    Idle,
    NeedsInput,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    pub status: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}
