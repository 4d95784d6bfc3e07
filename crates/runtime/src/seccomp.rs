//! The filters of system calls, for the native runtime and for the containers that an engine's own does not fit.

use cofferdam_wire::native::{Argument, Calls};
use serde_json::json;

/// What Docker allows a container with no capabilities, on the machines that we run on, but for
/// those that the filters treat apart.
const USUAL: &str = "_llseek _newselect accept accept4 access adjtimex alarm arch_prctl bind brk cachestat capget \
    capset chdir chown chown32 chroot clock_adjtime clock_adjtime64 clock_getres clock_getres_time64 clock_gettime \
    clock_gettime64 clock_nanosleep clock_nanosleep_time64 close close_range connect copy_file_range dup dup2 dup3 \
    epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 execve execveat exit \
    exit_group faccessat faccessat2 fadvise64 fadvise64_64 fallocate fanotify_mark fchdir fchown fchown32 fchownat \
    fcntl fcntl64 fdatasync fgetxattr flistxattr flock fork fremovexattr fsetxattr fstat fstat64 fstatat64 fstatfs \
    fstatfs64 fsync ftruncate ftruncate64 futex futex_requeue futex_time64 futex_wait futex_waitv futex_wake futimesat \
    get_robust_list get_thread_area getcpu getcwd getdents getdents64 getegid getegid32 geteuid geteuid32 getgid \
    getgid32 getgroups getgroups32 getitimer getpeername getpgid getpgrp getpid getppid getpriority getrandom \
    getresgid getresgid32 getresuid getresuid32 getrlimit getrusage getsid getsockname getsockopt gettid gettimeofday \
    getuid getuid32 getxattr inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy \
    io_getevents io_pgetevents io_pgetevents_time64 io_setup io_submit ioctl ioprio_get ioprio_set ipc kill \
    landlock_add_rule landlock_create_ruleset landlock_restrict_self lchown lchown32 lgetxattr link linkat listen \
    listxattr llistxattr lremovexattr lseek lsetxattr lstat lstat64 madvise map_shadow_stack membarrier memfd_create \
    memfd_secret mincore mkdir mkdirat mlock mlock2 mlockall mmap mmap2 modify_ldt mprotect mq_getsetattr mq_notify \
    mq_open mq_timedreceive mq_timedreceive_time64 mq_timedsend mq_timedsend_time64 mq_unlink mremap msgctl msgget \
    msgrcv msgsnd msync munlock munlockall munmap name_to_handle_at nanosleep newfstatat pause pidfd_open \
    pidfd_send_signal pipe pipe2 pkey_alloc pkey_free pkey_mprotect poll ppoll ppoll_time64 prctl pread64 preadv \
    preadv2 prlimit64 process_mrelease process_vm_readv process_vm_writev pselect6 pselect6_time64 ptrace pwrite64 \
    pwritev pwritev2 read readahead readlink readlinkat readv recv recvfrom recvmmsg recvmmsg_time64 recvmsg \
    remap_file_pages removexattr rename renameat renameat2 restart_syscall rmdir rseq rt_sigaction rt_sigpending \
    rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 \
    rt_tgsigqueueinfo sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam \
    sched_getscheduler sched_rr_get_interval sched_rr_get_interval_time64 sched_setaffinity sched_setattr \
    sched_setparam sched_setscheduler sched_yield seccomp select semctl semget semop semtimedop semtimedop_time64 \
    send sendfile sendfile64 sendmmsg sendmsg sendto set_robust_list set_thread_area set_tid_address setfsgid \
    setfsgid32 setfsuid setfsuid32 setgid setgid32 setgroups setgroups32 setitimer setpgid setpriority setregid \
    setregid32 setresgid setresgid32 setresuid setresuid32 setreuid setreuid32 setrlimit setsid setsockopt setuid \
    setuid32 setxattr shmat shmctl shmdt shmget shutdown sigaltstack signalfd signalfd4 sigprocmask sigreturn \
    socketpair splice stat stat64 statfs statfs64 statx symlink symlinkat sync sync_file_range syncfs \
    sysinfo tee tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime \
    timer_settime64 timerfd_create timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64 times tkill \
    truncate truncate64 ugetrlimit umask uname unlink unlinkat utime utimensat utimensat_time64 utimes vfork vmsplice \
    wait4 waitid waitpid write writev";
/// Each that gives a file its mode, with the place of that argument.
const WITH_MODES: [(&str, u8); 9] = [
    ("chmod", 1),
    ("creat", 1),
    ("fchmod", 1),
    ("fchmodat", 2),
    ("fchmodat2", 2),
    ("mknod", 1),
    ("mknodat", 2),
    ("open", 2),
    ("openat", 3),
];
/// What runc and the engine's networks need besides.
const FOR_AN_ENGINE: &str =
    "clone mount mount_setattr pivot_root setdomainname sethostname setns umount2 unshare";
/// A filter cannot look into the arguments of the first two. runc goes on without the others.
const ABSENT: &str = "clone3 openat2 fsconfig fsmount fsopen keyctl move_mount open_tree";
const SET_ID_BITS: u64 = 0o6000;
/// `O_CREAT`, and the bit of `O_TMPFILE`.
const CREATING: u64 = 0o20_000_100;
const NEW_NAMESPACES: u64 = 0x7e02_0000;
/// The sockets of the kernel's ciphers, which have had grave flaws, and those to a hypervisor.
const CIPHERS: u64 = 38;
const VSOCK: u64 = 40;
const PERSONALITIES: [u64; 5] = [0, 8, 0x2_0000, 0x2_0008, 0xffff_ffff];
/// Programs then fall back on older calls.
const NO_SUCH_CALL: u32 = 38;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filter {
    Usual,
    Engine,
    /// For a service that can write to the host's files, in which root may leave no setuid program.
    NoSetId,
}

impl Filter {
    pub(crate) fn calls(self) -> Vec<Calls> {
        let allow = |names: &str, only_if| Calls {
            names: names.into(),
            only_if,
        };
        let without = |place, bits| Some((place, Argument::Without(bits)));
        let families = [
            Argument::Below(CIPHERS),
            Argument::Is(CIPHERS + 1),
            Argument::Above(VSOCK),
        ];
        let mut all = vec![allow(USUAL, None)];
        all.extend(families.map(|it| allow("socket", Some((0, it)))));
        all.extend(PERSONALITIES.map(|it| allow("personality", Some((0, Argument::Is(it))))));
        all.push(match self {
            Self::Engine => allow(FOR_AN_ENGINE, None),
            Self::Usual | Self::NoSetId => allow("clone", without(0, NEW_NAMESPACES)),
        });
        if self == Self::NoSetId {
            all.extend(WITH_MODES.map(|(name, at)| allow(name, without(at, SET_ID_BITS))));
            all.extend([
                allow("open", without(1, CREATING)),
                allow("openat", without(2, CREATING)),
            ]);
        } else {
            // A filter cannot look into this one's arguments.
            all.push(allow("openat2", None));
            all.extend(WITH_MODES.map(|(name, _)| allow(name, None)));
        }
        all
    }

    /// In the form that Docker and Podman read.
    pub(crate) fn profile(self) -> String {
        let all = self.calls();
        let rule = |Calls { names, only_if }: &Calls| {
            let compared = only_if.map(|(index, argument)| {
                let (op, value) = match argument {
                    Argument::Is(value) => ("SCMP_CMP_EQ", value),
                    Argument::Below(value) => ("SCMP_CMP_LT", value),
                    Argument::Above(value) => ("SCMP_CMP_GT", value),
                    Argument::Without(bits) => ("SCMP_CMP_MASKED_EQ", bits),
                };
                json!({"index": index, "op": op, "value": value})
            });
            let names = Vec::from_iter(names.split_whitespace());
            json!({"names": names, "action": "SCMP_ACT_ALLOW", "args": Vec::from_iter(compared)})
        };
        let is_left_out = |name: &&str| {
            all.iter()
                .all(|it| it.names.split_whitespace().all(|it| it != *name))
        };
        let absent = Vec::from_iter(ABSENT.split(' ').filter(is_left_out));
        let absent = json!({"names": absent, "action": "SCMP_ACT_ERRNO", "errnoRet": NO_SUCH_CALL});
        let rules = Vec::from_iter(all.iter().map(rule).chain([absent]));
        let architectures = [
            json!({"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]}),
            json!({"architecture": "SCMP_ARCH_AARCH64", "subArchitectures": []}),
        ];
        json!({"defaultAction": "SCMP_ACT_ERRNO", "archMap": architectures, "syscalls": rules})
            .to_string()
    }
}
