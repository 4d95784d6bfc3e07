#!/bin/sh
# As no-mistakes: a gate in the home, a remote that leads to it, and a socket that a dead daemon leaves behind.
# A run adds a commit in a clone of the gate, and pushes that.
set -eu
home=~/.no-mistakes gate=~/.no-mistakes/gate.git branch=$(git branch --show-current)
case $* in
  init)
    [ ! -e "$home/socket" ] || { echo "nothing answers on the socket" >&2 && exit 1; }
    git -C "$(git rev-parse --git-common-dir)/.." remote get-url origin
    git init -q --bare "$gate"
    [ "$(git config remote.no-mistakes.url)" = "$gate" ] || git remote add no-mistakes "$gate"
    touch "$home/socket"
    ;;
  "axi run")
    origin=$(git remote get-url origin)
    [ -d "$home/run" ] || { git push -q no-mistakes "$branch" && git clone -qb "$branch" "$gate" "$home/run"; }
    cd "$home/run"
    git -c user.name=Pipeline -c user.email=pipeline@example.invalid commit -q --allow-empty -m fix
    git push -q "$origin" "$branch"
    ;;
  "axi status") echo "fixes: $(git -C "$home/run" log --format=%s | grep -c fix)" >&2 && cat "$home/config.yaml" ;;
esac
