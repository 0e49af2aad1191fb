# Builds the crate in TARGET_DIR, which other clones may share, and copies the library to OUTPUT.
# Finished libraries are kept by the hash of their sources, so a fresh clone need not run Cargo.

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_LIST_DIR}/src/*.rs)
execute_process(COMMAND ${CARGO} --version OUTPUT_VARIABLE identity COMMAND_ERROR_IS_FATAL ANY)
cmake_host_system_information(RESULT platform QUERY OS_PLATFORM)
string(APPEND identity "${platform} $ENV{RUSTFLAGS}")
foreach(source IN LISTS sources ITEMS Cargo.toml Cargo.lock)
  file(SHA256 ${CMAKE_CURRENT_LIST_DIR}/${source} hash)
  string(APPEND identity " ${source} ${hash}")
endforeach()
string(SHA256 key "${identity}")
set(kept ${TARGET_DIR}/bridge/${key}.a)

file(LOCK ${TARGET_DIR}/bridge DIRECTORY)
if(NOT EXISTS ${kept})
  # Cargo goes by modification times, and so could take another clone's build for this one's.
  set(options --release --locked --target-dir ${TARGET_DIR})
  execute_process(COMMAND ${CARGO} clean --quiet --package tokenmill_bridge ${options}
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CARGO} build ${options} COMMAND_ERROR_IS_FATAL ANY)

  file(GLOB older ${TARGET_DIR}/bridge/*.a)
  list(LENGTH older count)
  if(count GREATER_EQUAL 8)
    file(REMOVE ${older})
  endif()
  file(RENAME ${TARGET_DIR}/release/libtokenmill_bridge.a ${kept})
endif()
file(COPY_FILE ${kept} ${OUTPUT}.partial)
file(RENAME ${OUTPUT}.partial ${OUTPUT})
