# shellcheck shell=bash
# Sourced: puts the programs that the tests need on PATH.

tools_dir="$PWD/.tools"

has() {
  [[ -x "${KUBEBUILDER_ASSETS:-/nonexistent}/$1" ]] || command -v "$1" >/dev/null
}

# need PROGRAM PACKAGE: unless PROGRAM is here already, installs PACKAGE from conda-forge under .tools.
need() {
  local program=$1 package=$2 prefix="$tools_dir/${2/=/-}" installer
  if has "$program"; then return; fi
  if [[ ! -x "$prefix/bin/$program" ]]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "$program is missing. Put it on PATH (conda-forge has it as $package), or install micromamba and run this again." >&2
      exit 1
    }
    echo "installing $package into .tools" >&2
    rm -rf "$prefix"
    "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2
  fi
  PATH="$PATH:$prefix/bin"
}
