cmake_minimum_required(VERSION 3.22)
project(tokenmill VERSION 0.1.0 LANGUAGES CXX)

option(TOKENMILL_BUILD_TESTS "Build the tests and benchmarks" ON)
option(TOKENMILL_BUILD_PYTHON "Build the Python module, for Python_EXECUTABLE" OFF)
set(TOKENMILL_SANITIZERS "" CACHE STRING "Comma-separated list for -fsanitize")

include(cmake/Toolchain.cmake)
include(cmake/Requirements.cmake)
include(cmake/Targets.cmake)

# A folder may include only those before it.
set(TOKENMILL_FOLDERS
    base plan quant checkpoint media backend parallel layers models text sampling scheduler engine
    frontend server cli)

add_subdirectory(bridge)
foreach(folder IN LISTS TOKENMILL_FOLDERS)
  add_subdirectory(src/${folder})
endforeach()

if(TOKENMILL_BUILD_PYTHON AND EXISTS ${PROJECT_SOURCE_DIR}/python/CMakeLists.txt)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)

if(TOKENMILL_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
