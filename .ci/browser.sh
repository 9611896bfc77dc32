# Sourced by .ci/run, as root on Debian: installs Chromium for the viewer's tests, which find it on PATH.

if ! type chromium > /dev/null 2>&1; then
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -q --no-install-recommends \
        chromium fonts-dejavu-core
fi
