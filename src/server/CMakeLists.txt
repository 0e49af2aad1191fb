find_package(OpenSSL REQUIRED)

add_subdirectory(http)

tokenmill_library(server
  SOURCES api_keys.cpp server.cpp openai/chat.cpp openai/completions.cpp openai/reply.cpp
          openai/request_fields.cpp openai/routes.cpp openai/tokenize.cpp
  PUBLIC tokenmill_frontend tokenmill_http
  PRIVATE OpenSSL::Crypto)
set_source_files_properties(openai/routes.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENMILL_VERSION="${PROJECT_VERSION}")
