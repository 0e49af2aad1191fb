find_package(Boost 1.81 REQUIRED)

tokenmill_test(drafting
  SOURCES *.cpp
  LIBRARIES Boost::headers tokenmill_engine)
