find_package(OpenSSL REQUIRED)

add_subdirectory(http)

tokenmill_library(server
  SOURCES *.cpp openai/*.cpp anthropic/*.cpp
  PUBLIC tokenmill_frontend tokenmill_http
  PRIVATE OpenSSL::Crypto)
set_source_files_properties(openai/routes.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENMILL_VERSION="${PROJECT_VERSION}")
