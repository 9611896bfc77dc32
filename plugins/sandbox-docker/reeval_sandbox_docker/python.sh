# Links $1 to a Python that can run reeval's helper, installing one if the image has none.
link=$1

find_python() {
    for python in /usr/bin/python3 /usr/local/bin/python3 "$(command -v python3 || true)"; do
        real=$("$python" -I -S -c 'import ctypes, fcntl, resource, select, socket, sys, termios
assert sys.version_info >= (3, 7)
print(sys.executable)' 2> /dev/null) || continue
        case $real in /root/*) continue ;; esac
        mkdir -p "${link%/*}"
        ln -sf "$real" "$link"
        return 0
    done
    return 1
}

has() { command -v "$1" > /dev/null; }

install_python() {
    if has apt-get; then
        apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends python3
    elif has apk; then apk add --no-cache python3
    elif has dnf; then dnf install -y python3
    elif has microdnf; then microdnf install -y python3
    elif has yum; then yum install -y python3
    elif has zypper; then zypper --non-interactive install python3
    fi
}

find_python && exit
install_python && find_python && exit
echo "The image has no python3 (3.7 or newer, with ctypes), which reeval's helper needs, and none could be installed." >&2
echo "Use an image that has it, or add it with install=[...]." >&2
exit 1
