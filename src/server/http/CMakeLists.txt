find_package(Boost 1.81 REQUIRED)
find_package(OpenSSL REQUIRED)

tokenmill_library(http
  SOURCES *.cpp
  PUBLIC tokenmill_base
  PRIVATE Boost::headers OpenSSL::SSL)

if(TOKENMILL_SANITIZERS MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Asio uses fences, which ThreadSanitizer does not model.
  target_compile_options(tokenmill_http PRIVATE -Wno-tsan)
endif()
