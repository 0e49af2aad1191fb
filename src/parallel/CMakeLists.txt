find_package(OpenSSL REQUIRED)
find_library(GLOO_LIBRARY gloo REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)

tokenmill_library(parallel
  SOURCES *.cpp
  PUBLIC tokenmill_backend
  PRIVATE OpenSSL::Crypto ${GLOO_LIBRARY} ${HWLOC_LIBRARY})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ray_launcher.py)
file(READ ray_launcher.py launcher_script)
configure_file(ray_launcher.inc.in ray_launcher.inc @ONLY)
set_source_files_properties(ray_cluster.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
