# shellcheck shell=bash
# What building and testing need. Sourcing this enters the repository; `set_up` installs the rest.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

fail() {
    echo "error: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# Installs Debian packages, or says which to install.
install_packages() {
    local as_root=()
    has apt-get || fail "install your system's equivalent of these Debian packages, then run this again: $*"
    if ((EUID != 0)); then
        has sudo || fail "have an administrator run: apt-get install $*"
        as_root=(sudo)
    fi
    echo "Installing $*" >&2
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    # One unreachable source must not stop an install from the others.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >&2 ||
        fail "could not install them; as root, run: apt-get install $*"
}

# install_from_conda PREFIX PACKAGE...
install_from_conda() {
    has micromamba || has mamba || has conda ||
        fail "conda-forge has ${*:2}: install micromamba, mamba or conda, then run this again"
    "$(command -v micromamba || command -v mamba || command -v conda)" \
        create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

has_libclang() {
    local folder
    for folder in "${LIBCLANG_PATH-}" /usr/lib/llvm-*/lib /usr/lib /usr/lib64 /Library/Developer/CommandLineTools/usr/lib; do
        [[ -e $folder/libclang.so || -e $folder/libclang.dylib ]] && return
    done
    [[ -f ${LIBCLANG_PATH-} ]]
}

# Prints the folder of Postgres's programs: PGLEASH_TEST_PG_BIN, Debian's newest, or the one on PATH.
find_postgres() {
    local initdb
    if [[ -n ${PGLEASH_TEST_PG_BIN-} ]]; then
        initdb=$PGLEASH_TEST_PG_BIN/initdb
    else
        initdb=$(compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1)
        initdb=${initdb:-$(command -v initdb)}
    fi
    [[ -x $initdb ]] && dirname "$(realpath "$initdb")"
}

# Leaves the folder of Postgres's programs in PGLEASH_TEST_PG_BIN.
set_up() {
    has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    has cargo || fail "cargo is missing: install Rust with rustup, then run this again"

    local missing=()
    has cc || missing+=(build-essential)
    has_libclang || missing+=(libclang-dev)
    has openssl || missing+=(openssl)
    if ! find_postgres >/dev/null; then
        [[ -z ${PGLEASH_TEST_PG_BIN-} ]] || fail "PGLEASH_TEST_PG_BIN is $PGLEASH_TEST_PG_BIN, which holds no initdb"
        missing+=(postgresql)
    fi
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"

    PGLEASH_TEST_PG_BIN=$(find_postgres)
    export PGLEASH_TEST_PG_BIN
}

target_folder() {
    cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}
