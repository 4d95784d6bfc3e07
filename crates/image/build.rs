//! The compiler does not know that the built-in Features are among this crate's sources.

fn main() {
    println!("cargo::rerun-if-changed=../../features/src");
}
