# The back end's tests as a project of their own, for cross-compiling to Arm and running under
# qemu-user. Libraries are used header-only, so no Arm packages are needed.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(tokenmill_arm_test LANGUAGES CXX)

get_filename_component(root ${PROJECT_SOURCE_DIR}/../../.. ABSOLUTE)
include(${root}/cmake/Toolchain.cmake)
add_subdirectory(${root}/src/backend/cpu/kernels kernels)

set(googletest /usr/src/googletest/googletest)
file(GLOB sources CONFIGURE_DEPENDS
     ${root}/src/base/*.cpp ${root}/src/quant/*.cpp ${root}/src/backend/*.cpp
     ${root}/src/backend/*/*.cpp
     ${root}/tests/backend/*.cpp)
add_executable(backend_test ${sources} ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc)
target_include_directories(backend_test PRIVATE ${root}/src ${root}/tests)
target_include_directories(backend_test SYSTEM PRIVATE ${googletest} ${googletest}/include)
target_compile_definitions(backend_test PRIVATE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL XXH_INLINE_ALL)
target_link_libraries(backend_test PRIVATE tokenmill_cpu_kernels -pthread)

# Unoptimized, the oracle would take minutes under emulation.
list(FILTER sources INCLUDE REGEX "/(reference|quant)/")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O2)
