#!/usr/bin/env bash
# Installs the committed bten into new environments outside the checkout, as a user would, and runs
# `python -m bten check` and the tests there. Each argument is ROUTE:TORCH, where the route is
# wheel, sdist or git, and TORCH is what pip installs. Needs the network.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
[ $# -gt 0 ] || set -- wheel:torch==2.14.1 sdist:torch==2.11.0 git:torch
unset PYTHONPATH

check() (
  route=$1 torch=$2
  cd "$(mktemp -d)"
  trap 'rm -rf "$PWD"' EXIT
  git clone -q "$checkout" source
  python3 -m venv env
  PATH=$PWD/env/bin:$PATH
  grep -v ^torch== source/requirements.txt | pip install -q "$torch" -r /dev/stdin
  case $route in
    wheel | sdist)
      python -m build -q --no-isolation "--$route" --outdir dist source
      pip install -q --no-build-isolation dist/*
      ;;
    git) pip install -q --no-build-isolation "git+file://$PWD/source" ;;
    *) echo "unknown route: $route" >&2 && exit 2 ;;
  esac
  python -m bten info
  python -m bten check
  python -m pytest -q source/test -o pythonpath=bench
)

for each in "$@"; do check "${each%%:*}" "${each#*:}"; done
