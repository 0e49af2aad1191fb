find_package(Boost 1.81 REQUIRED)

tokenmill_library(http
  SOURCES connection.cpp cors.cpp listener.cpp message.cpp request_parser.cpp router.cpp
          transport.cpp
  PUBLIC tokenmill_base
  PRIVATE Boost::headers)
