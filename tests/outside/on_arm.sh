#!/usr/bin/env bash
# Runs pytest on Linux for 64-bit ARM, under emulation. Its arguments are pytest's.
# It needs Debian's qemu-user-static and mmdebstrap, and keeps the emulated system in build/arm.
set -euo pipefail
cd "$(dirname "$0")/../.."
arm=$PWD/build/arm

if [ ! -x "$arm/python" ]; then
    rm -rf "$arm" && mkdir -p "$arm"
    mmdebstrap --quiet --variant=extract --arch=arm64 --include=python3,libstdc++6,libgomp1 bookworm "$arm/root"
    python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >"$arm/requirements.txt"
    python3 -m pip install -q --target "$arm/packages" --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        -r "$arm/requirements.txt" pytest pytest-xdist hypothesis
    # Python takes this script for its own executable, so the workers that it starts are emulated too.
    cat >"$arm/python" <<'SCRIPT'
#!/bin/sh
arm=$(dirname "$0")
export PYTHONHOME="$arm/root/usr" PYTHONPATH="${PYTHONPATH:-}:$arm/../..:$arm/../../kernels:$arm/packages"
exec qemu-aarch64-static -cpu neoverse-n1 -L "$arm/root" -0 "$0" "$arm/root/usr/bin/python3.11" "$@"
SCRIPT
    chmod +x "$arm/python"
fi

# Compiling the routines under emulation is slow, so this machine does it, as for a wheel.
python3 -m colspark.native.prebuilt --all-targets
exec "$arm/python" -m pytest "$@"
