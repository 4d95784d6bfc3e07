#!/bin/sh
set -euf
# shellcheck source=features/src/agent/helpers.sh
. ./helpers.sh
# shellcheck source=features/src/agent/node.sh
. ./node.sh # lint-skip: undeclared-sibling
# shellcheck source=features/src/agent/python.sh
. ./python.sh # lint-skip: undeclared-sibling
# shellcheck source=features/src/agent/gh.sh
. ./gh.sh
require_debian

# $home/bin comes last on PATH, so the project's own Node and uv win over those linked there.
home=/opt/agent

# launcher NAME PROGRAM [SCRIPT]
launcher() {
  rm -f "/usr/local/bin/$1"
  printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$2" "${3:-}" >"/usr/local/bin/$1"
  chmod 755 "/usr/local/bin/$1"
}

add_node() {
  install_node "$NODEVERSION" "$NODEMIRROR" $home/node
  [ "$NODEVERSION" = system ] || ln -sf $home/node/bin/node $home/node/bin/npm $home/node/bin/npx $home/bin/
}

add_python() {
  # mcp needs Python 3.11 since its version 2.4, and has always needed 3.10.
  python_environment /usr/bin/python3 $home/python "uv==$UVVERSION" \
    "mcp==$MCPVERSION; python_version >= '3.11'" "mcp<=$MCPVERSION; python_version == '3.10'"
  ln -sf $home/python/bin/uv $home/python/bin/uvx $home/bin/
  launcher agent-python $home/python/bin/python
}

# unpack PACKAGE@VERSION FOLDER makes FOLDER/package, unless the builder has put it there.
unpack() {
  [ ! -d "$2/package" ] || return 0
  archive=$(npm_run pack --loglevel error -- "$1")
  mkdir -p "$2"
  tar -xzf "./$archive" -C "$2" --no-same-owner
  rm "./$archive"
}

# provide CLI VERSION unpacks the CLI's package in $folder/package.
provide() {
  read -r _ _ main package ending <<ROW
$(awk -v cli="$1" -v arch="$arch" '$1 == cli && $2 == arch' clis.txt)
ROW
  case $2 in
    [0-9]*) version=$2 ;;
    *) version=$(npm_run view -- "$main@$2" version) ;;
  esac
  folder=$home/clis/$1-$version
  unpack "$package@$version$ending" "$folder"
}

# link_native CLI PATH_IN_PACKAGE
link_native() {
  program=$folder/package/$2
  [ -f "$program" ] || fail "this version of $1 has no $2; choose another with the option $1Version"
  # A change of mode would copy the file into this layer.
  [ -x "$program" ] || chmod 755 "$program"
  ln -sf "$program" "/usr/local/bin/$1"
}

install_claude() {
  provide claude "$CLAUDEVERSION"
  link_native claude claude
}

install_codex() {
  provide codex "$CODEXVERSION"
  link_native codex "vendor/$machine-unknown-linux-musl/bin/codex"
  # Codex runs hooks without asking for a review only from this file. Its profile writes them.
  mkdir -p /etc/codex
  [ -e /etc/codex/config.toml ] || ln -sf /home/agent/.codex/system.toml /etc/codex/config.toml
}

install_opencode() {
  provide opencode "$OPENCODEVERSION"
  link_native opencode bin/opencode
}

# Gemini CLI is bound to one Node by its path, whichever the project selects later.
install_gemini() {
  node=$(node -p process.execPath)
  if [ "$(node_major)" -lt 20 ]; then
    unpack "node-linux-$node_arch@$GEMININODEVERSION" "$home/clis/node-$GEMININODEVERSION"
    node=$home/clis/node-$GEMININODEVERSION/package/bin/node
    chmod 755 "$node"
  fi
  provide gemini "$GEMINIVERSION"
  node -p 'const { dependencies, optionalDependencies } = require(process.argv[1]);
    JSON.stringify({ dependencies, optionalDependencies })' "$folder/package/package.json" >"$folder/package.json"
  npm_run install --prefix "$folder" --no-package-lock --ignore-scripts --no-bin-links --loglevel error
  launcher gemini "$node" "$folder/package/bundle/gemini.js"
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
# sudo comes with no rule. It serves a sandbox that is started with --sudo.
# shellcheck disable=SC2046
apt_add git passwd ripgrep sudo $(node_packages "$NODEVERSION") $(python_packages) $(gh_packages "$GHVERSION")
add_python &
python_job=$!
add_node
install_gh "$GHVERSION" "$GHMIRROR"
for cli in $chosen; do "install_$cli"; done
wait $python_job
apt_clean
add_user
on_login agent "export PATH=\"\$PATH:$home/bin\""
