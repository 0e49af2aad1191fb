find_package(ZLIB REQUIRED)

tokenmill_library(triton
  SOURCES *.cpp
  PUBLIC tokenmill_server
  PRIVATE tokenmill_hub tokenmill_options ZLIB::ZLIB)
set_source_files_properties(grpc_module.cpp PROPERTIES COMPILE_DEFINITIONS
  TOKENMILL_GRPC_MODULE="${TOKENMILL_MODULE_DIR}/libtokenmill_grpc.so")
set_source_files_properties(service.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENMILL_VERSION="${PROJECT_VERSION}")

add_subdirectory(grpc)
