#!/bin/sh
# Usage: install-release.sh RELEASE-FOLDER WHEELS.tar EDGEDETECT.whl
set -eu
umask 022
release=$1 archive=$2 wheel=$3

rm -rf "$release"
/usr/bin/python3 -m venv --without-pip "$release"
mkdir "$release/wheels"
tar -xf "$archive" -C "$release/wheels" --no-same-owner
# pip runs from its own wheel, so the host needs no python3-venv.
"$release/bin/python" "$(echo "$release"/wheels/pip-*.whl)/pip" --isolated --quiet install \
    --no-index --no-deps --no-cache-dir --only-binary :all: --find-links "$release/wheels" \
    --require-hashes --requirement "$release/wheels/requirements.txt"
"$release/bin/python" -m pip --isolated --quiet install --no-index --no-deps --no-cache-dir "$wheel"
rm -r "$release/wheels"
"$release/bin/edgedetect" --version
find "$(dirname "$archive")" \( -name 'wheels-*.tar' -o -name '*.whl' \) ! -path "$archive" -delete
# A power cut must not leave half a release that counts as whole.
sync --file-system "$release"
touch "$release/installed"
