# Building for other platforms, with Zig as the linker. Source it after common.sh.
# shellcheck shell=bash

# The platforms of a release.
LINUX_X86=x86_64-unknown-linux-gnu
LINUX_ARM=aarch64-unknown-linux-gnu
MACOS=aarch64-apple-darwin
WINDOWS=x86_64-pc-windows-gnullvm
# shellcheck disable=SC2034
ALL_TARGETS=("$LINUX_X86" "$LINUX_ARM" "$MACOS" "$WINDOWS")

GLIBC=2.17
export MACOSX_DEPLOYMENT_TARGET=11.0
export CARGO_TARGET_DIR=$PWD/target/cross

# prepare_targets TARGET...: installs the linker, and the standard library for each target.
prepare_targets() {
    make_environment .venv-release --requirement scripts/release-requirements.txt
    PATH=$PWD/.venv-release/bin:$PATH
    if rustup target add "$@" 2>/dev/null; then
        return
    fi
    # Without rustup's downloads, the standard library is built from conda-forge's copy of its source.
    local version
    version=$(rustc --version | cut -d ' ' -f 2)
    if [ ! -d .venv-rust/lib/rustlib/src ]; then
        micromamba create --quiet --yes --prefix "$PWD/.venv-rust" --channel conda-forge "rust=$version" "rust-src=$version"
    fi
    PATH=$PWD/.venv-rust/bin:$PATH
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std
}

# cross COMMAND TARGET ARGUMENT...: a command of Cargo's in the release profile.
cross() {
    local command=$1 target=$2
    shift 2
    [[ $target != *-linux-gnu ]] || target+=.$GLIBC
    cargo-zigbuild "$command" --release --locked --target "$target" "$@"
}
