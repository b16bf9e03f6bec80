#!/data/data/com.termux/files/usr/bin/sh
# Installs the leafid runtime in Termux, from the source folder that holds this script.
# PyPI has no Android builds, so all that is compiled comes from Termux, and pip is kept from replacing it.
set -eu

# Termux supports no partial upgrade: a new package may need newer libraries than those installed.
pkg upgrade -y
pkg install -y x11-repo
pkg install -y python python-numpy python-pillow python-tflite-runtime opencv-python libheif clang pkg-config
pip install certifi click platformdirs tqdm
pip install pillow-heif || echo "pillow-heif did not build, so leafid will not read HEIC photos. All else works." >&2
pip install --no-deps "$(dirname "$0")/.."
echo "Installed. Start the IP Webcam app's server, then: leafid camera --source http://127.0.0.1:8080/video"
