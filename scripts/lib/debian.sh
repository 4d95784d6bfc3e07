# shellcheck shell=bash
# Makes a base image from Debian's packages. Source scripts/lib/packages.sh first.

base_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# debian_root SUITE [STARTER]... prints a root folder as a tar. An ordinary user needs subordinate ids for that.
# The machine's certificate authorities go in, so that a build trusts the same package mirrors.
debian_root() {
  need mmdebstrap:mmdebstrap /usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
  # shellcheck disable=SC2016
  "${@:2}" env -u HOME mmdebstrap --quiet --variant minbase --include ca-certificates,curl,git,procps --format tar \
    --customize-hook 'cp -rL /usr/local/share/ca-certificates "$1/usr/local/share/"' \
    --customize-hook 'cp -L /etc/ssl/certs/ca-certificates.crt "$1/etc/ssl/certs/"' "$1" -
}

# debian_archive SUITE FILE writes that as an image, as `docker save` would. It needs no engine, and no root.
debian_archive() (
  need newuidmap:uidmap
  mkdir -p "$2.part"
  cd "$2.part" || exit
  debian_root "$1" >layer.tar
  printf '{"os": "linux", "architecture": "%s", "config": {"Cmd": ["bash"], "Env": ["PATH=%s"]},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%.64s"]}}\n' \
    "$(dpkg --print-architecture)" "$base_path" "$(sha256sum layer.tar)" >config.json
  echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json
  tar -cf image.tar manifest.json config.json layer.tar
  mv image.tar "$2"
  rm -r "$2.part"
)
