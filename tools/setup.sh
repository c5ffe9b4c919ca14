#!/bin/sh
# Finds a Python that is new enough and hands over to setup_venv.py. PYTHON names one to use.
set -eu
cd "$(dirname "$0")/.."

if [ "$(uname -s)" != Linux ]; then
    cat >&2 <<'END'
error: NVIDIA's compiler needs Linux.
On macOS, open this folder in its dev container (.devcontainer/devcontainer.json): in VS Code,
choose "Dev Containers: Reopen in Container", or start a GitHub Codespace. Then run `make grade`
there; no GPU is needed. On Windows, use WSL.
END
    exit 2
fi

try() {
    if "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        python=$1
    fi
}

python=
if [ -n "${PYTHON:-}" ]; then
    try "$PYTHON"
else
    for candidate in .venv/bin/python python3 python3.13 python3.12 python3.11 python3.14; do
        [ -n "$python" ] || try "$candidate"
    done
fi

if [ -z "$python" ]; then
    cat >&2 <<END
error: Python 3.11 or newer is needed, and ${PYTHON:-python3} is missing or older. Install it:
  Debian 12, Ubuntu 24.04 or newer:  sudo apt install python3 python3-venv
  Ubuntu 22.04:                      sudo apt install python3.11 python3.11-venv
  Fedora, RHEL:                      sudo dnf install python3.12
Or name one that you have:           make PYTHON=/path/to/python3.12
END
    exit 2
fi

exec "$python" tools/setup_venv.py "$@"
