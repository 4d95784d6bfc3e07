//! Builds the guest as a static Linux program, for the module `guest` to embed.
//!
//! Cargo cannot yet depend on another crate's binary, hence the nested build.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

/// Names a guest that was built beforehand.
const PREBUILT: &str = "COFFERDAM_GUEST";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let guest = match env::var(PREBUILT) {
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            PathBuf::from(path)
        }
        Err(_) => build(&out)?,
    };
    let bytes = fs::read(&guest).map_err(|error| format!("{}: {error}", guest.display()))?;
    println!(
        "cargo::rustc-env=GUEST_DIGEST={}",
        &hex::encode(Sha256::digest(&bytes))[..16]
    );
    Ok(fs::write(out.join("guest"), bytes)?)
}

fn build(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for input in [
        "../guest",
        "../layer",
        "../replica",
        "../wire",
        "../../Cargo.lock",
        "../../Cargo.toml",
    ] {
        println!("cargo::rerun-if-changed={input}");
    }
    let target = target()?;
    // Above OUT_DIR, so that `cargo build` and `cargo clippy` share one guest.
    let folder = out.ancestors().nth(2).unwrap_or(out).join("guest");
    let linker = if target.ends_with("musl") {
        "\x1f-Clinker=rust-lld"
    } else {
        ""
    };
    // A debug build should be quick to make, and a release small.
    let (profile, products) = if env::var("PROFILE")? == "debug" {
        ("dev", "debug")
    } else {
        ("guest", "guest")
    };
    let status = Command::new(env::var("CARGO")?)
        .args([
            "build",
            "--locked",
            "--package",
            "cofferdam-guest",
            "--profile",
            profile,
            "--target",
            &target,
        ])
        .arg("--target-dir")
        .arg(&folder)
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            format!("-Ctarget-feature=+crt-static{linker}"),
        )
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err(format!(
            "the guest did not build for {target}; it needs a static libc (glibc-static on Fedora)"
        )
        .into());
    }
    Ok(folder.join(target).join(products).join("cofferdam-guest"))
}

/// musl where its standard library is installed, and otherwise a static glibc.
fn target() -> Result<String, Box<dyn Error>> {
    let musl = format!("{}-unknown-linux-musl", env::var("CARGO_CFG_TARGET_ARCH")?);
    let libraries = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", &musl])
        .output()?;
    if Path::new(String::from_utf8(libraries.stdout)?.trim_end()).is_dir() {
        Ok(musl)
    } else if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        Ok(env::var("TARGET")?)
    } else {
        Err(format!(
            "the guest is a Linux program: run `rustup target add {musl}`, or set {PREBUILT}"
        )
        .into())
    }
}
