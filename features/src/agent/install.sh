#!/bin/sh
set -euf
# shellcheck source=features/src/agent/helpers.sh
. ./helpers.sh
require_debian

# $home/bin comes last on PATH, so the project's own Node and uv win over those linked there.
home=/opt/agent
modules=$home/lib/node_modules
node_arch=$arch
[ "$arch" != amd64 ] || node_arch=x64

install_node() {
  if [ "$NODEVERSION" = system ]; then
    command -v npm >/dev/null || apt_install nodejs npm
    return
  fi
  release=v${NODEVERSION#v}
  fetch_verified "${NODEMIRROR%/}/$release/node-$release-linux-$node_arch.tar.gz" node.tar.gz \
    "${NODEMIRROR%/}/$release/SHASUMS256.txt"
  rm -rf $home/node
  mkdir $home/node
  tar -xzf node.tar.gz -C $home/node --strip-components 1 --no-same-owner
  rm node.tar.gz
  ln -sf $home/node/bin/node $home/node/bin/npm $home/node/bin/npx $home/bin/
  PATH=$home/node/bin:$PATH
}

# launcher NAME PROGRAM [SCRIPT]
launcher() {
  rm -f "/usr/local/bin/$1"
  printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$2" "${3:-}" >"/usr/local/bin/$1"
  chmod 755 "/usr/local/bin/$1"
}

install_python() {
  /usr/bin/python3 -m venv $home/python
  pip_install $home/python/bin/python "uv==$UVVERSION" "mcp==$MCPVERSION"
  ln -sf $home/python/bin/uv $home/python/bin/uvx $home/bin/
  launcher agent-python $home/python/bin/python
}

unpack() {
  npm_run install --global --prefix $home --ignore-scripts --no-bin-links --loglevel error -- "$1"
}

# The three native CLIs come from their per-platform packages, which need no Node to run.
link_native() {
  [ -f "$modules/$2" ] || fail "this version of $1 has no $2; choose another with the option $1Version"
  chmod 755 "$modules/$2"
  ln -sf "$modules/$2" "/usr/local/bin/$1"
}

# resolve PACKAGE VERSION. Only the main package's tags say which release is the latest.
resolve() {
  case $2 in
    [0-9]*) echo "$2" ;;
    *) npm_run view -- "$1@$2" version ;;
  esac
}

install_claude() {
  version=$(resolve @anthropic-ai/claude-code "$CLAUDEVERSION")
  unpack "@anthropic-ai/claude-code-linux-$node_arch@$version"
  link_native claude "@anthropic-ai/claude-code-linux-$node_arch/claude"
}

install_codex() {
  version=$(resolve @openai/codex "$CODEXVERSION")
  unpack "@openai/codex@$version-linux-$node_arch"
  link_native codex "@openai/codex/vendor/$machine-unknown-linux-musl/bin/codex"
  # Codex runs hooks without asking for a review only from this file. Its profile writes them.
  mkdir -p /etc/codex
  [ -e /etc/codex/config.toml ] || ln -sf /home/agent/.codex/system.toml /etc/codex/config.toml
}

install_opencode() {
  version=$(resolve opencode-ai "$OPENCODEVERSION")
  package=opencode-linux-$node_arch
  # The other x64 build needs AVX2, and an image may run on another machine than built it.
  [ "$arch" != amd64 ] || package=$package-baseline
  unpack "$package@$version"
  link_native opencode "$package/bin/opencode"
}

# Gemini CLI is bound to one Node by its path, whichever the project selects later.
install_gemini() {
  node=$(node -p process.execPath)
  if [ "$(node -p 'parseInt(process.versions.node)')" -lt 20 ]; then
    unpack "node-linux-$node_arch@$GEMININODEVERSION"
    node=$modules/node-linux-$node_arch/bin/node
    chmod 755 "$node"
  fi
  unpack "@google/gemini-cli@$GEMINIVERSION"
  launcher gemini "$node" $modules/@google/gemini-cli/bundle/gemini.js
}

# A user that already has uid 1000 keeps it, and shares it.
add_user() {
  getent group agent >/dev/null || groupadd --non-unique --gid 1000 agent
  getent passwd agent >/dev/null ||
    useradd --non-unique --uid 1000 --gid agent --create-home --shell /bin/bash agent
  mkdir -p /workspace
  chown agent: /workspace
}

chosen=$(printf '%s' "$CLIS" | tr ',A-Z' ' a-z')
for cli in $chosen; do
  case $cli in
    claude | codex | gemini | opencode) ;;
    *) fail "the option clis names '$cli'; choose from claude, codex, gemini and opencode" ;;
  esac
done

mkdir -p $home/bin
apt_install ca-certificates curl gh git passwd python3 python3-venv ripgrep
install_node
install_python
for cli in $chosen; do "install_$cli"; done
add_user
on_login agent "export PATH=\"\$PATH:$home/bin\""
