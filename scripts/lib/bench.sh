# shellcheck shell=bash
# What the benchmarks share: a scratch folder with its own state, a clock and repositories.

lib=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
image=localhost/cofferdam-base:bookworm
export XDG_STATE_HOME=$work/state XDG_CONFIG_HOME=$work/config XDG_CACHE_HOME=$work/cache XDG_DATA_HOME=$work/data
export GIT_AUTHOR_NAME=Bench GIT_AUTHOR_EMAIL=bench@example.invalid
export GIT_COMMITTER_NAME=Bench GIT_COMMITTER_EMAIL=bench@example.invalid
mkdir "$work/bin"
ln -s "$COFFERDAM" "$work/bin/cofferdam"
PATH=$work/bin:$PATH
cd "$work" || exit

clean_up() {
  cofferdam rm --force --all >/dev/null 2>&1
  docker ps --all --quiet --filter "label=bench=$work" | xargs -r docker rm --force >/dev/null
  # An image's files may belong to subordinate ids.
  rm -rf "$work" 2>/dev/null || unshare --map-auto --map-root-user rm -rf "$work"
}
trap clean_up EXIT

race() { python3 "$lib/race.py" "$@"; }

# repository NAME COUNT makes one with COUNT files and COUNT packed tags, and its linked worktree NAME-task.
repository() {
  git init --quiet --initial-branch main "$1"
  awk -v count="$2" 'BEGIN {
    print "commit refs/heads/main\nmark :1\ncommitter Bench <bench@example.invalid> 0 +0000\ndata 0"
    for (n = 0; n < count; n++) print "M 644 inline folder" int(n / 100) "/file" n "\ndata <<END\n" n "\nEND"
    for (n = 0; n < count; n++) print "reset refs/tags/v" n "\nfrom :1"
  }' | git -C "$1" fast-import --quiet
  git -C "$1" pack-refs --all
  git -C "$1" worktree add --quiet "../$1-task"
}

# configure FOLDER writes a devcontainer.json with the image and three small Features.
configure() {
  local id
  for id in one two three; do
    mkdir -p "$1/.devcontainer/$id"
    printf '{"id": "%s", "version": "1.0.0"}' "$id" >"$1/.devcontainer/$id/devcontainer-feature.json"
    printf '#!/bin/sh\necho %s >/opt/%s\n' "$id" "$id" >"$1/.devcontainer/$id/install.sh"
  done
  printf '{"image": "%s", "features": {"./one": {}, "./two": {}, "./three": {}}}' "$image" \
    >"$1/.devcontainer/devcontainer.json"
}
