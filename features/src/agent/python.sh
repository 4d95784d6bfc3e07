# shellcheck shell=sh
# The installer of Python. Each Feature that needs it has an identical copy.

# python_packages prints the distribution's packages that python_environment needs.
python_packages() {
  echo ca-certificates python3 python3-venv
}

# python_environment PYTHON FOLDER [REQUIREMENT...] fills a virtual environment, which has pip.
python_environment() (
  python=$1 folder=$2
  shift 2
  if [ -x "$folder/bin/pip" ]; then
    :
  elif wheel=$(pip_wheel "$python"); then
    # pip starts once, for itself and the rest, which saves seconds.
    "$python" -m venv --without-pip "$folder"
    export PYTHONPATH="$wheel"
    set -- --ignore-installed "$wheel" "$@"
  else
    "$python" -m venv "$folder"
  fi
  [ $# -eq 0 ] || pip_install "$folder/bin/python" --no-compile "$@"
  # Unlike pip, this uses every core. A package may hold files that are not meant to compile.
  "$folder/bin/python" -m compileall -qq -j 0 "$folder/lib" || true
)

# pip_wheel PYTHON prints the distribution's wheel of pip, if PYTHON is the distribution's.
pip_wheel() {
  [ "$(realpath "$1")" = "$(realpath /usr/bin/python3)" ] &&
    find /usr/share/python-wheels -name 'pip-*.whl' 2>/dev/null | grep -m 1 .
}

# download_python VERSION MIRROR FOLDER prints the path of a Python that uv has put in FOLDER.
download_python() (
  export UV_PYTHON_INSTALL_DIR="$3"
  uv_run python install --no-config --no-bin --mirror "${2%/}" -- "$1" >&2
  uv_run python find --no-config --no-project --system --managed-python -- "$1"
)
