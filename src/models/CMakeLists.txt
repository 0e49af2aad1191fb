find_package(OpenSSL REQUIRED)

tokenmill_library(models
  SOURCES *.cpp families/*.cpp pooling/*.cpp vision/*.cpp
  PUBLIC tokenmill_backend tokenmill_layers tokenmill_media
  PRIVATE OpenSSL::Crypto)
