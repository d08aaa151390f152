# shellcheck shell=bash
# The clients that tests/drivers runs, installed under the target folder. Needs setup.sh.

jdbc_jar=${PGLEASH_TEST_JDBC_JAR:-/usr/share/java/postgresql.jar}

# Leaves their folder in $clients.
install_clients() {
    local missing=() target
    # Debian's is too old to install instead.
    node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2>/dev/null ||
        fail "the driver tests need Node.js 26 or later, with npm: install it, then run this again"
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    has javac || missing+=(default-jdk-headless)
    has chromium || missing+=(chromium)
    has curl || missing+=(curl)
    [[ -f $jdbc_jar ]] || missing+=(libpostgresql-jdbc-java)
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"

    target=$(target_folder)
    clients=$target/drivers
    mkdir -p "$clients"/{python,node,java,rust}
    [[ -x $clients/promtool ]] || provide_promtool
    when_changed python/requirements.txt install_python_clients
    when_changed node/package-lock.json install_node_clients
    # A module finds its imports only beside itself.
    cp tests/drivers/node/*.js "$clients/node"
    ln -sf "$jdbc_jar" "$clients/java/postgresql.jar"
    when_changed java/Jdbc.java javac -cp "$jdbc_jar" -d "$clients/java" tests/drivers/java/Jdbc.java
    cargo build --quiet --locked --manifest-path tests/drivers/rust/Cargo.toml --target-dir "$clients/rust"
}

# when_changed FILE COMMAND...: runs the command unless it has succeeded with this content of the file.
when_changed() {
    cmp -s "tests/drivers/$1" "$clients/$1.done" && return
    echo "Installing from tests/drivers/$1" >&2
    "${@:2}"
    cp "tests/drivers/$1" "$clients/$1.done"
}

install_python_clients() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "the pinned Python clients need python3 to be 3.11 or later"
    python3 -m venv --clear "$clients/python"
    "$clients/python/bin/pip" install --quiet --disable-pip-version-check -r tests/drivers/python/requirements.txt
}

# Debian's package is only unpacked, since installing it would start a Prometheus server.
provide_promtool() (
    has promtool && ln -sf "$(command -v promtool)" "$clients/promtool" && return
    cd "$clients" || exit
    apt-get -qq download prometheus || fail "run apt-get update or install promtool, then run this again"
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
    rm prometheus_*.deb
)

install_node_clients() {
    cp tests/drivers/node/package{,-lock}.json "$clients/node"
    npm ci --prefix "$clients/node" --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error
}

lint_clients() {
    local rust=(--manifest-path tests/drivers/rust/Cargo.toml)
    has checkstyle || install_packages checkstyle
    "$clients/python/bin/ruff" check --no-cache tests/drivers/python
    "$clients/python/bin/ruff" format --no-cache --check tests/drivers/python
    (cd tests/drivers/node && "$clients/node/node_modules/.bin/biome" ci --error-on-warnings)
    "$clients/node/node_modules/.bin/biome" ci --error-on-warnings --config-path tests/drivers/node crates/http/src/console/assets
    # Its findings are warnings, which leave the exit code alone.
    checkstyle -c /google_checks.xml tests/drivers/java | awk '/^\[/ { print; found = 1 } END { exit found }'
    cargo fmt --check "${rust[@]}"
    cargo clippy --quiet --locked "${rust[@]}" --target-dir "$clients/rust" -- -D warnings
}
