# shellcheck shell=bash
# The stages of scripts/test. Source it from the repository's top.

# shellcheck source=scripts/lib/engine.sh
. scripts/lib/engine.sh
# shellcheck source=scripts/lib/jobs.sh
. scripts/lib/jobs.sh
# shellcheck source=scripts/lib/tester.sh
. scripts/lib/tester.sh
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

# These take turns with the reference CLI, and are the longest chain.
reference_tests='under_the_reference_cli|::each_tool_installs_'
# These wait for one image with every agent.
agent_tests='^agents::|^firstmate::delivery::the_pipeline|::an_agent_goes_on_top_'
# These hold the product to a number of seconds, so they do not run beside the long builds.
prompt_tests='^(lifeline|doctor|remote::ssh)::'
# These run cargo in the checkout, or mount a disk, so they run as whoever started the script.
installing_tests='^(install|disk)::'
cluster_tests='^remote::kubernetes::'
# Root can take any uid, and has paths of its own through the guest.
root_tests='^run::(the_command_has_our_uid|an_ordinary_user_|an_image_of_one_static_file|sudo_)'
root_tests+='|^project::(an_ordinary_user_|features_install_in_order)|_for_any_user$'
root_tests+='|^git::everyday::a_linked_worktree_.*_socket$|^doctor::every_promise_holds$'
root_tests+='|^packages::a_package_|^doctor::.*_private_engine_'
# These run again on the native runtime. None builds much.
native_core='^run::(the_command_has|a_sandbox_keeps|an_image_of_one)|^lifeline::|^terminal::every_key|^hooks::'
native_core+='|^git::(containment::|everyday::a_linked_worktree|kills::a_killed_container)'
native_core+='|^network::secrets::the_value_is|^fleet::two_starts|^build::a_changed_feature|^tasks::resume_'
# These never run there. They wrap an engine's command, or race with it,
engine_only='^walls::|^engines::(wrapped|disguises)::|^doctor::.*_is_noticed$'
engine_only+='|^build::(a_moved_base|a_base_of_ours)'
# or need what it refuses,
engine_only+='|^nested::|^doctor::.*_private_engine_|_under_gvisor_|^firstmate::delivery::the_pipeline'
# or need images that outlive our cache, that an engine then runs, or that an earlier release made.
engine_only+='|^build::pruning::|^fleet::prune_undoes|^vibesys::|^upgrade::'

# Compiles while it installs what the tests need. Sets `programs` and `engine_tests`.
prepare() {
  export COFFERDAM_TEST_TOOLS=${COFFERDAM_TEST_TOOLS:-/var/tmp/cofferdam-tools}
  mkdir -p "$COFFERDAM_TEST_TOOLS"
  [ -O "$COFFERDAM_TEST_TOOLS" ] || die "$COFFERDAM_TEST_TOOLS belongs to another user; set COFFERDAM_TEST_TOOLS"
  command -v cargo >/dev/null || die "install Rust (https://rustup.rs), then run this again"
  need cc:gcc git:git

  start "compiling" compile
  provide_engine
  provide_packages
  start "the images on Debian 12" provide_base bookworm
  start "the images on Debian 13, and the tools" provide_the_rest
  finish "the images on Debian 12" "the images on Debian 13, and the tools" "compiling"

  programs=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)
  engine_tests=$(cargo build --locked --workspace --test engine --quiet --message-format json |
    jq -r 'select(.target.name == "engine") | .executable')
}

# The engine tests are no default target, so they are named. `--workspace` keeps the features, and so the build.
compile() {
  cargo build --locked --workspace --all-targets
  cargo build --locked --workspace --test engine
}

run_engine_free_tests() {
  # Many engine tests need this image. Each would build it for itself if they started together.
  start "the image with Claude Code" env "XDG_CACHE_HOME=$job_folder/cache" "XDG_STATE_HOME=$job_folder/state" \
    "XDG_CONFIG_HOME=$job_folder/config" COFFERDAM_MIRROR=none npm_config_registry=none \
    "$programs/cofferdam" -C "$job_folder" build --no-config --agent claude \
    --base localhost/cofferdam-base:bookworm --tag localhost/cofferdam-test-cache:claude
  say "running the tests that need no engine"
  cargo test --locked --workspace
  cargo test --locked --workspace --test oracle
  finish "the image with Claude Code"
}

# run_engine_tests [FILTER]... runs groups of tests side by side, since each group often waits.
run_engine_tests() {
  local names as_user=()
  names=$("$engine_tests" --list "$@" | sed -n 's/: test$//p')
  [ "${COFFERDAM_ENGINE:-}" != native ] || names=$(matching -v "$engine_only")
  [ -n "$names" ] || die "no engine test matches: $*"
  if [ "$(id -u)" = 0 ] && [ "${COFFERDAM_ENGINE:-}" != podman ] && [ -n "${COFFERDAM_TEST_NETNS:-}" ]; then
    provide_tester
    admit_tester
    # Only root could enter the engine's network later, as a test of a push must.
    as_user=(nsenter --net="$COFFERDAM_TEST_NETNS" "${as_tester[@]}")
    say "running the engine tests as $tester, and a few as root"
  fi
  local special="$reference_tests|$agent_tests|$prompt_tests|$installing_tests|$cluster_tests"

  start_group "engine tests beside the reference CLI" 2 "$(matching "$reference_tests")" "${as_user[@]}"
  start_group "engine tests of agents" 2 "$(matching "$agent_tests")" "${as_user[@]}"
  start_group "engine tests" 3 "$(matching -v "$special")" "${as_user[@]}"
  finish "engine tests" "engine tests of agents"
  # The last group is still waiting for its builds.
  start_cluster_tests "$(matching "$cluster_tests")"
  finish "engine tests on Kubernetes" "engine tests beside the reference CLI"

  start_group "engine tests with a time limit" 2 "$(matching "$prompt_tests")" "${as_user[@]}"
  start_group "engine tests of installing" 1 "$(matching "$installing_tests")"
  [ ${#as_user[@]} = 0 ] || start_group "engine tests, again as root" 1 "$(matching "$root_tests")"
  finish "engine tests with a time limit" "engine tests of installing" "engine tests, again as root"

  [ "${COFFERDAM_ENGINE:-docker}" = docker ] || return 0
  start_group "engine tests, again with no engine" 2 "$(matching "$native_core")" "${as_user[@]}" env COFFERDAM_ENGINE=native
  finish "engine tests, again with no engine"
}

start_cluster_tests() {
  local chosen
  [ -n "$1" ] && [ "${COFFERDAM_ENGINE:-docker}" = docker ] || return 0
  if [ ${#as_user[@]} = 0 ] || ! command -v micromamba >/dev/null; then
    say "the tests on Kubernetes are left out: their cluster needs root, micromamba and the engine of scripts/testbed"
    return
  fi
  mapfile -t chosen <<<"$1"
  at_exit 'scripts/cluster down'
  start "engine tests on Kubernetes" run_on_cluster "${chosen[@]}"
}

run_on_cluster() {
  local settings
  settings=$(scripts/cluster up)
  eval "$settings"
  nsenter --net="$COFFERDAM_TEST_CLUSTER_NETNS" "${as_tester[@]}" "$engine_tests" --test-threads 2 --ignored --exact "$@"
  scripts/cluster down
}

matching() { grep -E "$@" <<<"$names" || true; }

# start_group TITLE THREADS NAMES [STARTER]... starts the engine tests that NAMES lists, if any.
start_group() {
  local chosen
  [ -n "$3" ] || return 0
  mapfile -t chosen <<<"$3"
  start "$1" "${@:4}" "$engine_tests" --test-threads "$2" --exact "${chosen[@]}"
}

test_tags() {
  docker images --format '{{.Repository}}:{{.Tag}}' | sed '/:<none>$/d' | sort |
    grep -E '^(localhost/cofferdam(-test|-test-base|-test-busybox)?:|127\.0\.0\.1:[0-9]{5}/|dev_container_feature_content_temp:)' ||
    true
}

# Removes, when the script ends, the tags that tests have added by then. One test cannot do that for itself,
# since another may be using the same image. Costly layers stay, under localhost/cofferdam-test-cache.
remove_tags_at_exit() {
  [ -z "${COFFERDAM_TEST_KEEP_IMAGES:-}" ] || return 0
  test_tags >"$job_folder/tags"
  # shellcheck disable=SC2016
  at_exit 'test_tags | comm -13 "$job_folder/tags" - | xargs -r docker rmi >/dev/null'
}
