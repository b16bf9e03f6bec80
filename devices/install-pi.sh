#!/bin/sh
# Installs the leafid runtime on Raspberry Pi OS (Bookworm or later), from the source folder that holds this script.
# With --service, `leafid camera` also starts at boot. Run it as your own user; it calls sudo where it must.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
environment="$HOME/.local/share/leafid"

# `uname -m` will not do: on a Pi 4 or 5, the 32-bit system runs a 64-bit kernel.
if [ "$(getconf LONG_BIT)" != 64 ]; then
    echo "This is a 32-bit system, for which LiteRT and other libraries have no build." >&2
    echo "Write Raspberry Pi OS (64-bit) to the card, and run this again. Nothing was changed." >&2
    exit 1
fi
if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "leafid needs Python 3.11, and so Raspberry Pi OS Bookworm or later. Nothing was changed." >&2
    exit 1
fi

sudo apt-get update
sudo apt-get install -y --no-install-recommends python3-venv python3-numpy python3-picamera2

# Picamera2 comes from apt and breaks under any NumPy but the system's, so pip must keep that one.
python3 -m venv --system-site-packages "$environment"
numpy=$(python3 -s -c 'import numpy; print(numpy.__version__)')
"$environment/bin/pip" install --no-user "$here/.." "numpy==$numpy"
mkdir -p "$HOME/.local/bin"
ln -sf "$environment/bin/leafid" "$HOME/.local/bin/leafid"

if [ "${1:-}" = --service ]; then
    sudo install -m 644 "$here/leafid@.service" /etc/systemd/system/
    sudo systemctl daemon-reload
    sudo systemctl enable --now "leafid@$(id -un).service"
fi
echo "Installed. Try: $HOME/.local/bin/leafid camera"
