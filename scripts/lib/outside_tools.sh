# shellcheck shell=bash disable=SC2154
# Tools that check deploy/ and the web page, and that a plain install would not suit.

# Installing Debian's package would start a system service, so its two programs are only unpacked.
unpack_prometheus() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  cd "$folder" || return
  say "unpacking Debian's prometheus in $venv/bin"
  # Debian 13 has promtool in a package of its own.
  packages=(prometheus)
  if apt-cache show promtool 2>/dev/null | grep -x 'Package: promtool' >/dev/null; then
    packages+=(promtool)
  fi
  apt-get -qq download "${packages[@]}" ||
    die "apt could not download prometheus: run apt-get update, or put it and promtool on PATH"
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  mv usr/bin/prometheus usr/bin/promtool "$venv/bin"
)

ensure_prometheus() {
  local PATH=$venv/bin:$PATH
  command -v prometheus >/dev/null && command -v promtool >/dev/null && return
  if has_apt; then unpack_prometheus; else say "install prometheus and promtool for the tests"; fi
}

# The tests need only its model classes, and not the many dependencies of its server.
ensure_kserve() {
  local version=0.21.0
  compgen -G "$venv/lib/*/site-packages/kserve-$version.dist-info" >/dev/null ||
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps "kserve==$version"
}

# Debian 12's ESLint is too old to parse the page's JavaScript.
biome() {
  command -v npx >/dev/null || ensure_packages npm
  npx --yes --no-update-notifier @biomejs/biome@2.6.11 "$@"
}
