#!/usr/bin/env bash
# Installs the committed bten into new environments outside the checkout, as a user would. Each
# argument is ROUTES:TORCH, where ROUTES lists wheel, sdist or git with commas, and TORCH is what pip
# installs. `python -m bten check` runs after each route, and the tests after the last of each
# argument. Needs the network.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
[ $# -gt 0 ] || set -- wheel,sdist,git:torch==2.11.0 git,sdist,wheel:torch
unset PYTHONPATH

install() {
  pip uninstall -qqy bten
  case $1 in
    wheel | sdist)
      python -m build -q --no-isolation "--$1" --outdir "dist/$1" source
      pip install -q --no-build-isolation --no-cache-dir "dist/$1"/*
      ;;
    git) pip install -q --no-build-isolation --no-cache-dir "git+file://$PWD/source" ;;
    *) echo "unknown route: $1" >&2 && exit 2 ;;
  esac
}

check() (
  routes=$1 torch=$2
  cd "$(mktemp -d)"
  trap 'rm -rf "$PWD"' EXIT
  git clone -q "$checkout" source
  python3 -m venv env
  PATH=$PWD/env/bin:$PATH
  grep -v ^torch== source/requirements.txt | pip install -q "$torch" -r /dev/stdin
  for route in ${routes//,/ }; do
    echo "Installing by the $route route, for $torch"
    install "$route"
    python -m bten info
    python -m bten check
  done
  OMP_WAIT_POLICY=passive python -m pytest -q source/test -o pythonpath=bench \
    -n auto --maxprocesses 8 --dist worksteal
)

for each in "$@"; do check "${each%%:*}" "${each#*:}"; done
