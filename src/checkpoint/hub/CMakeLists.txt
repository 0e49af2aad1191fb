find_package(CURL 7.77 REQUIRED)
find_package(OpenSSL REQUIRED)

tokenmill_library(hub
  SOURCES *.cpp
  PUBLIC tokenmill_base
  PRIVATE tokenmill_checkpoint CURL::libcurl OpenSSL::Crypto)
