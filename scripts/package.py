#!/usr/bin/env python3
"""Packs a built cofferdam, which must run on this machine, as a release archive and a Python wheel."""

import argparse
import gzip
import hashlib
import io
import subprocess
import tarfile
import zipfile
from base64 import urlsafe_b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

CHECKOUT = Path(__file__).resolve().parent.parent
# `cofferdam` is taken on PyPI.
DISTRIBUTION = "cofferdam_cli"
PROGRAM = "bin/cofferdam"
LICENCES = ["LICENSE-APACHE", "LICENSE-MIT"]
COMPLETIONS = {
    "bash": "share/bash-completion/completions/cofferdam",
    "fish": "share/fish/vendor_completions.d/cofferdam.fish",
    "zsh": "share/zsh/site-functions/_cofferdam",
}
# A musl build is static, so it suits either libc. A glibc build promises nothing beyond its own machine.
PLATFORMS = {
    "aarch64-apple-darwin": ["macosx_11_0_arm64"],
    "aarch64-unknown-linux-gnu": ["linux_aarch64"],
    "aarch64-unknown-linux-musl": ["manylinux_2_17_aarch64", "musllinux_1_1_aarch64"],
    "x86_64-apple-darwin": ["macosx_10_12_x86_64"],
    "x86_64-unknown-linux-gnu": ["linux_x86_64"],
    "x86_64-unknown-linux-musl": ["manylinux_2_17_x86_64", "musllinux_1_1_x86_64"],
}
# 1980-01-01, which is the earliest time in a zip file, and zipfile's default.
MODIFIED = 315532800

Files = dict[str, bytes]


def output(*argv: str | Path) -> bytes:
    return subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout


def installed_files(binary: Path) -> Files:
    """By their paths below a prefix such as ~/.local."""
    files = {PROGRAM: binary.read_bytes()}
    files |= {path: output(binary, "generate", "completions", shell) for shell, path in COMPLETIONS.items()}
    with TemporaryDirectory() as pages:
        output(binary, "generate", "man", pages)
        files |= {f"share/man/man1/{page.name}": page.read_bytes() for page in Path(pages).iterdir()}
    for pattern in [*LICENCES, "README.md", "docs/*.md", "docs/*.svg", "docs/schemas/*.json"]:
        for path in CHECKOUT.glob(pattern):
            files[f"share/doc/cofferdam/{path.relative_to(CHECKOUT)}"] = path.read_bytes()
    return dict(sorted(files.items()))


def write_archive(folder: Path, name: str, files: Files) -> Path:
    path = folder / f"{name}.tar.gz"
    with gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        for file, content in files.items():
            entry = tarfile.TarInfo(f"{name}/{file}")
            entry.size, entry.mtime, entry.mode = len(content), MODIFIED, 0o755 if file == PROGRAM else 0o644
            tar.addfile(entry, io.BytesIO(content))
    return path


def write_wheel(folder: Path, version: str, summary: str, platforms: list[str], files: Files) -> Path:
    name = f"{DISTRIBUTION}-{version}"
    info, script = f"{name}.dist-info", f"{name}.data/scripts/cofferdam"
    entries = {script if file == PROGRAM else f"{name}.data/data/{file}": content for file, content in files.items()}
    entries |= {f"{info}/licenses/{file}": (CHECKOUT / file).read_bytes() for file in LICENCES}
    entries[f"{info}/METADATA"] = lines(
        "Metadata-Version: 2.4",
        f"Name: {DISTRIBUTION.replace('_', '-')}",
        f"Version: {version}",
        f"Summary: {summary}",
        "License-Expression: MIT OR Apache-2.0",
        *(f"License-File: {file}" for file in LICENCES),
    )
    tags = (f"Tag: py3-none-{platform}" for platform in platforms)
    entries[f"{info}/WHEEL"] = lines("Wheel-Version: 1.0", "Generator: package.py", "Root-Is-Purelib: false", *tags)
    entries[f"{info}/RECORD"] = lines(*(record(*entry) for entry in entries.items()), f"{info}/RECORD,,")

    path = folder / f"{name}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, content in entries.items():
            entry = zipfile.ZipInfo(file)
            entry.external_attr = (0o100755 if file == script else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def lines(*texts: str) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


def record(file: str, content: bytes) -> str:
    digest = urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{file},sha256={digest},{len(content)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="where to write them")
    parser.add_argument("--target", choices=PLATFORMS, help="what the binary was built for (default: rustc's own)")
    args = parser.parse_args()
    if not args.binary.is_file():
        parser.error(f"{args.binary} is not a file; build it with `cargo build --locked --profile dist`")
    target = args.target or output("rustc", "--print", "host-tuple").decode().strip()
    if target not in PLATFORMS:
        parser.error(f"there is no wheel platform for {target}")

    binary = args.binary.resolve()
    version = output(binary, "--version").decode().split()[1]
    summary = output(binary, "--help").decode().split("\n\n")[0].replace("\n", " ")
    files = installed_files(binary)
    args.folder.mkdir(parents=True, exist_ok=True)
    archive = write_archive(args.folder, f"cofferdam-{version}-{target}", files)
    wheel = write_wheel(args.folder, version, summary, PLATFORMS[target], files)
    for path in archive, wheel:
        Path(f"{path}.sha256").write_bytes(lines(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}"))
        print(path)


if __name__ == "__main__":
    main()
