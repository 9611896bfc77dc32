# Sourced by .ci/run, after engines.sh and with reeval installed: gets Node.js 24 from conda-forge, makes the Docker
# image reeval-test-node:local, and has reeval install the pinned agents. State lives in $REEVAL_AGENTS.

export REEVAL_AGENTS=${REEVAL_AGENTS:-/var/cache/reeval-agents}
export REEVAL_TEST_NODE=$REEVAL_AGENTS/node
export REEVAL_CACHE=${REEVAL_CACHE:-$REEVAL_AGENTS/cache}

agents_get_node() {
    [ -e "$REEVAL_TEST_NODE/.complete" ] && return
    rm -rf "$REEVAL_TEST_NODE"
    micromamba create -y -q -p "$REEVAL_TEST_NODE" -c conda-forge 'nodejs=24' > /dev/null
    chmod -R o+rX "$REEVAL_TEST_NODE"  # The sandbox's user is not root.
    touch "$REEVAL_TEST_NODE/.complete"
}

agents_get_pip() {
    /usr/bin/python3 -m pip --version > /dev/null 2>&1 && return  # Antigravity's recipe uses the system's.
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -q --no-install-recommends python3-pip
}

agents_make_node_image() {
    docker image inspect reeval-test-node:local > /dev/null 2>&1 && return
    printf '%s\n' 'FROM reeval-test-base:local' 'COPY . /opt/node' 'ENV PATH=/opt/node/bin:$PATH' |
        docker build --quiet --network none --tag reeval-test-node:local --file - "$REEVAL_TEST_NODE" > /dev/null
}

mkdir -p "$REEVAL_AGENTS"
(
    set -e
    exec 9> "$REEVAL_AGENTS/setup.lock"
    flock 9
    agents_get_node
    agents_get_pip
    agents_make_node_image &
    python tests/support/real_agents.py
    wait $!
)
