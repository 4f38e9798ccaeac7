#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing.
set -euo pipefail

missing=()
for package in "$@"; do
  if [[ $package == python3-venv ]] && "${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null; then
    continue
  fi
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "No apt-get here: make sure that you have the equivalents of ${missing[*]}" >&2
  exit 0
fi
sudo=()
((EUID == 0)) || sudo=(sudo)
echo "Installing ${missing[*]}"
"${sudo[@]}" apt-get update -qq
"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
