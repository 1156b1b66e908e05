#!/bin/sh
# Usage: install-release.sh RELEASE-FOLDER WHEELS.tar EDGEDETECT.whl
set -eu
umask 022
release=$1 archive=$2 wheel=$3

rm -rf "$release"
/usr/bin/python3 -m venv --without-pip "$release"
mkdir "$release/wheels"
tar -xf "$archive" -C "$release/wheels" --no-same-owner
# pip runs from its own wheel, so the host needs no python3-venv and the release holds no pip.
install() {
    "$release/bin/python" "$(echo "$release"/wheels/pip-*.whl)/pip" --isolated --quiet install \
        --no-index --no-deps --no-cache-dir --no-compile "$@"
}
sed -i '/^pip==/d' "$release/wheels/requirements.txt"
install --only-binary :all: --find-links "$release/wheels" \
    --require-hashes --requirement "$release/wheels/requirements.txt"
install "$wheel"
rm -r "$release/wheels"
(
    # These parts of the libraries are never loaded, and take 40 MB once they are compiled.
    cd "$release"/lib/python3*/site-packages
    rm -rf numpy/distutils numpy/_core/include scapy/contrib scapy/modules scapy/tools
    find numpy netaddr \( -name tests -o -name '*.pyi' \) -prune -exec rm -r {} +
    # The services cannot write here, so without this they would compile at every start.
    "$release/bin/python" -I -m compileall -qq "$PWD" || true
)
"$release/bin/edgedetect" --version
find "$(dirname "$archive")" \( -name 'wheels-*.tar' -o -name '*.whl' \) ! -path "$archive" -delete
# A power cut must not leave half a release that counts as whole.
sync --file-system "$release"
touch "$release/installed"
