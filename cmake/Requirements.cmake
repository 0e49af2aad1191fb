# Names all that the build lacks in one message, where CMake would stop at the first thing.
# The names are Debian's, as in scripts/lib/packages.sh.
set(missing_packages "")

# need_package(DEBIAN_NAME FIND_PACKAGE_ARGUMENT...)
function(need_package debian_name name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    set(missing_packages ${missing_packages} ${debian_name} PARENT_SCOPE)
  endif()
endfunction()

function(need_library debian_name name)
  find_library(path ${name} NO_CACHE)
  if(NOT path)
    set(missing_packages ${missing_packages} ${debian_name} PARENT_SCOPE)
  endif()
endfunction()

need_package(libboost1.81-dev Boost 1.81)
need_package(libcurl4-openssl-dev CURL 7.77)
need_library(libedit-dev edit)
need_package(libfmt-dev fmt)
need_library(libgloo-dev gloo)
need_library(libhwloc-dev hwloc)
need_package(libspdlog-dev spdlog)
need_package(libssl-dev OpenSSL)
need_library(libxxhash-dev xxhash)
need_package(libyaml-cpp-dev yaml-cpp)
need_package(nlohmann-json3-dev nlohmann_json)
need_library(prometheus-cpp-dev prometheus-cpp-core)
if(TOKENMILL_BUILD_PYTHON)
  need_package(python3-dev Python 3.9 COMPONENTS Interpreter Development.Module)
endif()

# CMake does not rewrap lines that start with a space.
set(advice "")
if(missing_packages)
  list(JOIN missing_packages " " names)
  string(APPEND advice " System libraries, or their headers. On Debian or Ubuntu:\n"
                       "   apt-get install ${names}\n")
endif()

file(STRINGS ${PROJECT_SOURCE_DIR}/bridge/Cargo.toml least_rust REGEX "^rust-version")
string(REGEX MATCH "[0-9.]+" least_rust "${least_rust}")
find_program(CARGO_PROGRAM cargo PATHS $ENV{CARGO_HOME}/bin $ENV{HOME}/.cargo/bin)
execute_process(COMMAND ${CARGO_PROGRAM} --version OUTPUT_VARIABLE found_rust ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" found_rust "${found_rust}")
if(NOT found_rust OR found_rust VERSION_LESS least_rust)
  set(found "no working cargo was found")
  if(found_rust)
    set(found "${CARGO_PROGRAM} is ${found_rust}")
  endif()
  string(APPEND advice " Rust ${least_rust} or later (${found}). Use rustup, or on Debian 12:\n"
                       "   apt-get install cargo-web\n")
  # So that the next run finds the new one.
  unset(CARGO_PROGRAM CACHE)
endif()

if(advice)
  message(FATAL_ERROR "tokenmill cannot be built without these:\n${advice}")
endif()
