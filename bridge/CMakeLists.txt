find_package(Threads REQUIRED)

if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache_home $ENV{HOME}/.cache)
else()
  set(cache_home $ENV{XDG_CACHE_HOME})
endif()
set(TOKENMILL_CARGO_TARGET_DIR ${cache_home}/tokenmill/cargo
    CACHE PATH "Where Cargo builds. Clones that share it compile the dependencies once.")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.rs)
set(library ${CMAKE_CURRENT_BINARY_DIR}/libtokenmill_bridge.a)
add_custom_command(
  OUTPUT ${library}
  COMMAND ${CMAKE_COMMAND} -DCARGO=${CARGO_PROGRAM} -DTARGET_DIR=${TOKENMILL_CARGO_TARGET_DIR}
          -DOUTPUT=${library} -P build.cmake
  DEPENDS ${sources} Cargo.toml Cargo.lock build.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Building the Rust bridge"
  USES_TERMINAL VERBATIM)
add_custom_target(tokenmill_bridge_build DEPENDS ${library})

add_library(tokenmill_bridge INTERFACE)
add_dependencies(tokenmill_bridge tokenmill_bridge_build)
target_include_directories(tokenmill_bridge INTERFACE include)
target_link_libraries(tokenmill_bridge INTERFACE ${library} Threads::Threads ${CMAKE_DL_LIBS} m)
