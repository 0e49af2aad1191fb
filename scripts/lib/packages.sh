# shellcheck shell=bash disable=SC2034
# System packages, in Debian's dependency syntax. Rust is found or installed by setup.sh.

serving_packages=(
  ca-certificates
  ccache
  cmake
  g++
  ninja-build
  libabsl-dev
  'libboost1.81-dev | libboost-dev (>= 1.81)'
  libcurl4-openssl-dev
  libedit-dev
  libfmt-dev
  libgloo-dev
  libgrpc++-dev
  libhwloc-dev
  libprotobuf-dev
  libspdlog-dev
  libssl-dev
  libxxhash-dev
  libyaml-cpp-dev
  nlohmann-json3-dev
  prometheus-cpp-dev
  protobuf-compiler
  zlib1g-dev
)

checking_packages=(
  chromium
  clang-format-19
  clang-tidy-22
  curl
  fish
  iproute2
  libcli11-dev
  libgmock-dev
  libgtest-dev
  librapidcheck-dev
  openssl
  procps
  shellcheck
  systemd
  zsh
)

packaging_packages=(
  dpkg-dev
  file
  python3-dev
  python3-venv
)

arm_packages=(
  g++-aarch64-linux-gnu
  googletest
  qemu-user
)

fuzzing_packages=(
  clang-19
  libclang-rt-19-dev
  libgtest-dev
  librapidcheck-dev
  llvm-19 # Its symbolizer.
)
