#!/usr/bin/env bash
# Unpacks Debian's Python and PyPI's torch for 64-bit Arm into FOLDER, and writes FOLDER/python, which
# runs them under qemu-user. Usage: set_up_arm.sh PYTHON FOLDER. Needs the network, and about 6 GB.
set -euo pipefail
python=$1
folder=$(realpath -m "$2")

for program in qemu-aarch64 aarch64-linux-gnu-g++ mmdebstrap; do
  command -v $program >/dev/null && continue
  echo "$program is missing: apt-get install qemu-user g++-aarch64-linux-gnu mmdebstrap" >&2
  exit 1
done

# The host's own release, so that the C++ library is that of the cross compiler.
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
rm -rf "$folder/root" "$folder/site"
mkdir -p "$folder"
mmdebstrap --quiet --variant=extract --arch=arm64 --include=python3,libstdc++6 "$release" "$folder/root"

# torch reads these as it loads, and qemu would pass on the host's. They describe a Neoverse N1.
mkdir -p "$folder/root/proc"
for core in $(seq 0 $(($(getconf _NPROCESSORS_CONF) - 1))); do
  registers=$folder/root/sys/devices/system/cpu/cpu$core/regs/identification
  mkdir -p "$registers"
  echo 0x00000000413fd0c1 >"$registers/midr_el1"
  printf '%s\t: %s\n' processor "$core" Features "fp asimd" "CPU implementer" 0x41 "CPU architecture" 8 \
    "CPU variant" 0x3 "CPU part" 0xd0c "CPU revision" 1
  echo
done >"$folder/root/proc/cpuinfo"

cat >"$folder/python" <<END
#!/bin/sh
# Python takes this script for its executable, so its children are emulated too.
PYTHONHOME="$folder/root/usr" exec qemu-aarch64 -cpu neoverse-n1 -L "$folder/root" -0 "$folder/python" "$folder/root/usr/bin/python3" "\$@"
END
trap 'rm "$folder/python"' ERR
chmod +x "$folder/python"

version=$("$folder/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
"$python" -m pip install --quiet --target "$folder/site" --python-version "$version" --only-binary :all: \
  --platform=manylinux{2014,_2_{17..34}}_aarch64 \
  "$(grep ^torch== requirements.txt)" numpy rich mpmath pytest pytest-xdist hypothesis expecttest
mkdir -p "$folder/root/usr/lib/python3/dist-packages"
echo "$folder/site" >"$folder/root/usr/lib/python3/dist-packages/arm.pth"
