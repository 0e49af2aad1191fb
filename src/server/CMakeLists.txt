find_package(OpenSSL REQUIRED)

add_subdirectory(http)

tokenmill_library(server
  SOURCES *.cpp openai/*.cpp anthropic/*.cpp responses/*.cpp openapi/*.cpp web/*.cpp
  PUBLIC tokenmill_frontend tokenmill_http
  PRIVATE OpenSSL::Crypto)
add_subdirectory(web)
add_subdirectory(triton)
set_source_files_properties(status.cpp openapi/document.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENMILL_VERSION="${PROJECT_VERSION}")
