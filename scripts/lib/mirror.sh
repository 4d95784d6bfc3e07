# shellcheck shell=bash
# Packs real binaries in the layouts of their vendors' download sites. Each function writes below $mirror.
# Where the layout names a version that no program reads back, it is 1.0.0.
# shellcheck disable=SC2154

# checksum FILE SUFFIX FORMAT, where FORMAT is given the hash and the name.
checksum() {
  local hash
  hash=$(sha256sum <"$1")
  # shellcheck disable=SC2059
  printf "$3" "${hash%% *}" "${1##*/}" >"$1$2"
}

pack() { tar --use-compress-program 'gzip -1' -cf "$@"; }

# mirror_node PREFIX
mirror_node() {
  local version major name
  version=$("$1/bin/node" --version)
  major=${version%%.*}
  name=node-$version-linux-${arch/amd64/x64}
  mkdir -p "$mirror/node/$version"
  pack "$mirror/node/$version/$name.tar.gz" -C "$1" --transform "s,^,$name/,S" bin lib
  (cd "$mirror/node/$version" && sha256sum "$name.tar.gz" >SHASUMS256.txt)
  printf 'version\tdate\nv%s0.0.0\t2020-01-02\n%s\t2020-01-01\n' "${major#v}" "$version" >"$mirror/node/index.tab"
  option agent nodeVersion "$version"
  option node version "${major#v}"
}

# mirror_gh ROOT, where Debian's packages are unpacked.
mirror_gh() {
  local name=gh_1.0.0_linux_$arch
  mkdir -p "$mirror/gh/v1.0.0"
  pack "$mirror/gh/v1.0.0/$name.tar.gz" -C "$1/usr" --transform "s,^,$name/," bin/gh
  (cd "$mirror/gh/v1.0.0" && sha256sum "$name.tar.gz" >gh_1.0.0_checksums.txt)
}

# mirror_python ROOT packs Debian's Python 3.13. uv knows it by downloads.json, in place of its own list.
mirror_python() {
  local archive=20200101/cpython-3.13.0-$machine-unknown-linux-gnu-install_only.tar.gz
  mkdir -p "$mirror/python/${archive%/*}" "$scratch"/python/{bin,include,lib}
  cp "$1/usr/bin/python3.13" "$scratch/python/bin/"
  cp -r "$1/usr/include/python3.13" "$scratch/python/include/"
  cp -r "$1/usr/lib/python3.13" "$scratch/python/lib/"
  rm "$scratch/python/lib/python3.13/sitecustomize.py"
  pack "$mirror/python/$archive" -C "$scratch" python
  jq -n --arg machine "$machine" --arg archive "$archive" '{"cpython-3.13.0": {
    name: "cpython", arch: {family: $machine}, os: "linux", libc: "gnu", major: 3, minor: 13, patch: 0,
    url: ("https://github.com/astral-sh/python-build-standalone/releases/download/" + $archive)
  }}' >"$mirror/python/downloads.json"
}

# mirror_rust packs the toolchain that builds this project.
mirror_rust() {
  local sysroot version triple component stage manifest installer hash
  sysroot=$(rustc --print sysroot) version=$(rustc -vV | sed -n 's/^release: //p') triple=$machine-unknown-linux-gnu
  installer=$mirror/rust/rustup/archive/1.0.0/$triple/rustup-init
  install -D "$(command -v rustup)" "$installer"
  checksum "$installer" .sha256 '%s *./%s\n'
  mkdir "$mirror/rust/dist"
  manifest=$mirror/rust/dist/channel-rust-$version.toml
  local components=(rustc cargo rust-std clippy-preview rustfmt-preview)
  {
    printf 'manifest-version = "2"\ndate = "2020-01-01"\n'
    printf 'profiles.minimal = ["rustc", "cargo", "rust-std"]\n'
    printf 'renames = { clippy.to = "clippy-preview", rustfmt.to = "rustfmt-preview" }\n'
    printf '[pkg.rust]\nversion = "%s"\n[pkg.rust.target.%s]\navailable = true\n' "$version" "$triple"
    printf 'url = "none"\nhash = "none"\ncomponents = [\n'
    printf "{ pkg = \"%s\", target = \"$triple\" },\n" "${components[@]}"
    printf ']\n'
  } >"$manifest"
  for component in "${components[@]}"; do
    stage=$scratch/$component-$version-$triple
    mkdir -p "$stage/$component"
    echo 3 >"$stage/rust-installer-version"
    echo "$component" >"$stage/components"
    grep -v ':share/' "$sysroot/lib/rustlib/manifest-$component-$triple" >"$stage/$component/manifest.in"
    cut -d: -f2 "$stage/$component/manifest.in" | (cd "$sysroot" && xargs cp -r --parents -t "$stage/$component")
    pack "$mirror/rust/dist/${stage##*/}.tar.gz" -C "$scratch" "${stage##*/}"
    hash=$(sha256sum <"$mirror/rust/dist/${stage##*/}.tar.gz")
    printf '[pkg.%s]\nversion = "%s"\n[pkg.%s.target.%s]\navailable = true\nurl = "%s"\nhash = "%s"\n' \
      "$component" "$version" "$component" "$triple" "https://static.rust-lang.org/dist/${stage##*/}.tar.gz" "${hash%% *}"
  done >>"$manifest"
  checksum "$manifest" .sha256 '%s  %s\n'
  option rust version "$version"
}

# mirror_go ROOT
mirror_go() {
  local archive=$mirror/go/go1.0.0.linux-$arch.tar.gz
  mkdir "$mirror/go" "$scratch/go"
  cp -rL "$1"/usr/lib/go-*/{VERSION,go.env,bin,pkg,src} "$scratch/go/"
  pack "$archive" -C "$scratch" go
  checksum "$archive" .sha256 '%s%.0s'
}

# mirror_container_runtime ROOT
mirror_container_runtime() {
  local archive=$mirror/docker/linux/static/stable/$machine/docker-1.0.0.tgz file hash
  mkdir -p "${archive%/*}" "$scratch/docker"
  cp "$1"/usr/bin/{docker,containerd} "$1"/usr/sbin/{dockerd,runc} "$scratch/docker/"
  pack "$archive" -C "$scratch" docker
  hash=$(sha256sum <"$archive")
  option container-runtime sha256 "${hash%% *}"

  file=$mirror/compose/v1.0.0/docker-compose-linux-$machine
  install -D "$1/usr/libexec/docker/cli-plugins/docker-compose" "$file"
  checksum "$file" .sha256 '%s *%s\n'
  file=$mirror/kind/v1.0.0/kind-linux-$arch
  install -D "$1/usr/bin/kind" "$file"
  checksum "$file" .sha256sum '%s  %s\n'
  file=$mirror/kubernetes/v1.0.0/bin/linux/$arch/kubectl
  install -D "$1/usr/bin/kubectl" "$file"
  checksum "$file" .sha256 '%s%.0s'
}

# option FEATURE NAME VALUE records what a build needs to know of this mirror.
option() { jq -n --arg feature "$1" --arg name "$2" --arg value "$3" '{($feature): {($name): $value}}' >>"$options"; }
