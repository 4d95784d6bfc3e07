use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use cofferdam_store::Folders;

use super::*;

struct Bench {
    _top: tempfile::TempDir,
    host: PathBuf,
    inside: PathBuf,
    relay: Relay,
}

impl Bench {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        let host = top.path().join("host");
        fs::create_dir(&host).unwrap();
        let folders = Folders::below(top.path());
        let folder = SandboxFolder::new(&folders, &"box".parse().unwrap());
        let relayed = [
            ("status", Way::Out),
            ("inbox", Way::In),
            ("data", Way::Both),
        ]
        .map(|(name, way)| Relayed {
            source: host.clone(),
            target: host.clone(),
            name: name.into(),
            way,
        });
        let relay = Relay::open(&folder, &relayed).unwrap();
        Self {
            inside: relayed[0].private(&folder),
            _top: top,
            host,
            relay,
        }
    }

    fn turn(&mut self) -> String {
        self.relay.collect();
        self.relay.deliver();
        self.relay.take_faults().concat()
    }
}

fn append(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::File::options()
        .append(true)
        .create(true)
        .open(path)
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

#[test]
fn appends_join_the_hosts_own_in_one_file() {
    let mut bench = Bench::new();
    let (host, inside) = (bench.host.join("status"), bench.inside.join("status"));
    append(&bench.inside.join("other"), "x");
    assert_eq!(bench.turn(), "");
    assert_eq!(fs::read_dir(&bench.host).unwrap().count(), 0);

    append(&inside, "one\n");
    bench.turn();
    let inode = host.metadata().unwrap().ino();
    append(&host, "host\n");
    append(&inside, "two\n");
    bench.turn();
    fs::write(&inside, "over\n").unwrap();
    bench.turn();
    assert_eq!(fs::read_to_string(&host).unwrap(), "one\nhost\ntwo\nover\n");
    assert_eq!(host.metadata().unwrap().ino(), inode);
}

#[test]
fn only_what_was_collected_is_delivered() {
    let mut bench = Bench::new();
    append(&bench.inside.join("status"), "before the sync\n");
    assert!(bench.relay.collect());
    append(&bench.inside.join("status"), "after it\n");
    bench.relay.deliver();
    assert_eq!(
        fs::read_to_string(bench.host.join("status")).unwrap(),
        "before the sync\n"
    );
}

#[test]
fn no_link_is_followed_on_either_side() {
    let mut bench = Bench::new();
    let secret = bench.host.join("elsewhere/secret");
    append(&secret, "secret");
    symlink(&secret, bench.inside.join("status")).unwrap();
    assert!(bench.turn().contains("symbolic link") && !bench.host.join("status").exists());

    fs::remove_file(bench.inside.join("status")).unwrap();
    append(&bench.inside.join("status"), "line");
    symlink(&secret, bench.host.join("status")).unwrap();
    symlink(secret.parent().unwrap(), bench.inside.join("inbox")).unwrap();
    append(&bench.host.join("inbox/secret"), "message");
    let faults = bench.turn();
    assert!(
        faults.contains("status") && faults.contains("inbox"),
        "{faults}"
    );
    assert_eq!(fs::read_to_string(secret).unwrap(), "secret");
}

#[test]
fn a_later_folder_comes_in_and_only_its_moves_go_back() {
    let mut bench = Bench::new();
    let (host, inside) = (bench.host.join("inbox"), bench.inside.join("inbox"));
    for name in ["1", "2", "3"] {
        append(&host.join(name), name);
    }
    bench.turn();
    fs::create_dir(inside.join("handled")).unwrap();
    fs::rename(inside.join("1"), inside.join("handled/1")).unwrap();
    fs::remove_file(inside.join("2")).unwrap();
    append(&inside.join("forged"), "made inside");
    fs::remove_file(host.join("3")).unwrap();
    assert_eq!(bench.turn() + &bench.turn(), "");

    assert_eq!(fs::read_to_string(host.join("handled/1")).unwrap(), "1");
    let present = |folder: &Path| {
        ["1", "2", "3", "forged", "handled/1"].map(|name| folder.join(name).exists())
    };
    assert_eq!(present(&host), [false, true, false, false, true]);
    assert_eq!(present(&inside), [false, false, false, true, true]);
}

#[test]
fn a_huge_or_special_file_is_refused() {
    let mut bench = Bench::new();
    fs::File::create(bench.inside.join("status"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    assert!(bench.turn().contains("4 MiB"));
    fs::remove_file(bench.inside.join("status")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(bench.inside.join("status"))
            .status()
            .unwrap()
            .success()
    );
    assert!(bench.turn().contains("not a regular file") && !bench.host.join("status").exists());
}

#[test]
fn a_two_way_folder_passes_rewritten_files_and_never_a_link() {
    let mut bench = Bench::new();
    let (host, inside) = (bench.host.join("data"), bench.inside.join("data"));
    let read = |path: PathBuf| fs::read_to_string(path).unwrap();
    append(&host.join("brief"), "task");
    append(&bench.host.join("secret"), "secret");
    bench.turn();
    assert_eq!(read(inside.join("brief")), "task");

    append(&inside.join("deep/report"), "first draft");
    bench.turn();
    fs::write(inside.join("deep/report"), "final").unwrap();
    fs::remove_file(inside.join("brief")).unwrap();
    for name in ["brief", "link"] {
        symlink(bench.host.join("secret"), inside.join(name)).unwrap();
    }
    assert_eq!(bench.turn(), "");
    assert_eq!(read(host.join("deep/report")), "final");
    assert_eq!(read(host.join("brief")), "task");
    assert!(host.join("link").symlink_metadata().is_err());

    let inode = host.join("deep/report").metadata().unwrap().ino();
    append(&host.join("brief"), " and note");
    assert_eq!(bench.turn() + &bench.turn(), "");
    assert_eq!(read(inside.join("brief")), "task and note");
    assert_eq!(read(bench.host.join("secret")), "secret");
    assert_eq!(host.join("deep/report").metadata().unwrap().ino(), inode);
}

#[test]
fn a_sandbox_cannot_have_the_host_write_without_end() {
    let mut bench = Bench::new();
    let fill = |path: PathBuf, first: u8| {
        let mut file = fs::File::create(path).unwrap();
        file.write_all(&[first]).unwrap();
        file.set_len(4 << 20).unwrap();
    };
    let faults = (0..17).map(|round| {
        fill(bench.inside.join("next"), round);
        fs::rename(bench.inside.join("next"), bench.inside.join("status")).unwrap();
        bench.turn()
    });
    let faults = Vec::from_iter(faults);
    assert!(faults[..16].concat().is_empty() && faults[16].contains("64 MiB for one run"));
    assert_eq!(
        bench.host.join("status").metadata().unwrap().len(),
        64 << 20
    );

    fs::create_dir(bench.inside.join("data")).unwrap();
    (0..65).for_each(|number| fill(bench.inside.join(format!("data/{number}")), 0));
    assert!(bench.turn().contains("256 MiB in all"));
    assert!(!bench.host.join("data").exists());
}
