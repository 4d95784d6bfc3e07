ARG BASE_IMAGE=debian:trixie-slim
FROM $BASE_IMAGE
RUN command -v git || { apt-get update -q && apt-get install -qy --no-install-recommends git; }
# With fixed names and dates, the commit has the ID that scenarios.json names.
RUN mkdir -p /greet/src && cd /greet && git init -q \
 && printf '[package]\nname = "greet"\nversion = "1.0.0"\n' >Cargo.toml \
 && printf 'version = 3\n\n[[package]]\nname = "greet"\nversion = "1.0.0"\n' >Cargo.lock \
 && printf 'fn main() { println!("hello") }\n' >src/main.rs && git add . \
 && GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z \
    git -c user.name=test -c user.email=test@example.invalid commit -qm first
