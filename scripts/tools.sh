# shellcheck shell=bash
# Sourced: finds or installs the programs that tests and benchmarks need.

tools_dir="$PWD/.tools"

has() {
  [[ -x "${KUBEBUILDER_ASSETS:-/nonexistent}/$1" ]] || command -v "$1" >/dev/null
}

# pinned PROGRAM PACKAGE: prints the path of PROGRAM in conda-forge's PACKAGE, installed under .tools.
pinned() {
  local program=$1 package=$2 prefix="$tools_dir/${2/=/-}" installer
  if [[ ! -x "$prefix/bin/$program" ]]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "$program is missing. Install it (conda-forge has it as $package), or install micromamba and run this again." >&2
      return 1
    }
    echo "installing $package into .tools" >&2
    rm -rf "$prefix"
    "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2 || return
  fi
  echo "$prefix/bin/$program"
}

# need PROGRAM PACKAGE: puts PROGRAM on PATH, unless it is here already.
need() {
  local path
  if has "$1"; then return; fi
  path=$(pinned "$1" "$2")
  PATH="$PATH:${path%/*}"
}

# need_debian PROGRAM PACKAGE: the same for what conda-forge lacks. Only root can install it.
need_debian() {
  if has "$1"; then return; fi
  if ! has apt-get || [[ $EUID != 0 ]]; then
    echo "$1 is missing. Install it (Debian has it as $2) and run this again." >&2
    return 1
  fi
  echo "installing $2 with apt-get" >&2
  [[ -n "${apt_updated:-}" ]] || apt-get update -qq
  apt_updated=yes
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$2" >/dev/null
}

# conda-forge's prometheus lacks promtool, and installing Debian's would start a server, so it is only unpacked.
need_promtool() {
  local prefix="$tools_dir/promtool" package
  if has promtool && has prometheus; then return; fi
  if [[ ! -x "$prefix/usr/bin/prometheus" ]] && has apt-get; then
    echo "unpacking promtool into .tools" >&2
    mkdir -p "$prefix"
    [[ $EUID != 0 ]] || apt-get update -qq
    for package in promtool prometheus; do
      # Older releases of Debian have both programs in the second.
      (cd "$prefix" && apt-get download -qq "$package" 2>/dev/null && dpkg-deb --extract ./*.deb . && rm ./*.deb) || true
    done
  fi
  PATH="$PATH:$prefix/usr/bin"
  { has promtool && has prometheus; } || {
    echo "prometheus or promtool is missing. Put both on PATH and run this again." >&2
    return 1
  }
}

# helm_of VERSION: prints the path of a Helm with VERSION's major number.
helm_of() {
  local helm
  for helm in helm "helm${1%%.*}"; do
    if [[ $("$helm" version --short 2>/dev/null) == "v${1%%.*}".* ]]; then
      command -v "$helm"
      return
    fi
  done
  pinned helm "kubernetes-helm=$1"
}

need_control_plane() {
  need kube-apiserver kubernetes-server=1.34.3
  need kubectl kubernetes-client=1.34.3
  need etcd etcd=3.4.16
  need etcdctl etcd=3.4.16
  need helm kubernetes-helm=4.2.0
}

need_node() {
  need kubelet kubernetes-server=1.34.3
  need kube-scheduler kubernetes-server=1.34.3
  need kube-controller-manager kubernetes-server=1.34.3
  need_debian containerd containerd
  need_debian runc runc
  need_debian /usr/lib/cni/bridge containernetworking-plugins
  need_debian busybox busybox-static
  need_debian ip iproute2
  need_debian buildah buildah
}
