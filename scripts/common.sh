# Shared by the scripts in this folder. Source it from the repository root.
# shellcheck shell=bash

# The newest Python from 3.11 to 3.14 that can make environments, or the one that PYTHON names.
find_python() {
    if [ -n "${PYTHON:-}" ]; then
        echo "$PYTHON"
        return
    fi
    local minor candidate
    for minor in 14 13 12 11; do
        for candidate in "python3.$minor" "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3."$minor".*/bin/python3 python3; do
            if "$candidate" -c "import ensurepip, sys; sys.exit(sys.version_info[1] != $minor)" 2>/dev/null; then
                echo "$candidate"
                return
            fi
        done
    done
    echo "error: this needs Python 3.11 or later with its venv module. Set PYTHON to name one." >&2
    return 1
}

# make_environment FOLDER PACKAGE...
make_environment() {
    local folder=$1 python
    shift
    if ! "$folder/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "$python" -m venv --clear "$folder"
    fi
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

# jax 0.12.2 needs Python 3.12.
NEWEST_JAX=("jax==0.12.2; python_version >= '3.12'" "jax==0.10.2; python_version < '3.12'")

library_path() {
    local extension=so
    [ "$(uname)" != Darwin ] || extension=dylib
    echo "${CARGO_TARGET_DIR:-$PWD/target}/release/libpjrt_rust_cpu.$extension"
}

# install_package FOLDER: installs the Python package, with the library that cargo has already built.
install_package() {
    PJRT_RUST_CPU_PREBUILT=$(library_path) make_environment "$1" --force-reinstall --no-deps .
}
