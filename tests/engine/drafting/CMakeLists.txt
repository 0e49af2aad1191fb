find_package(Boost 1.81 REQUIRED)

tokenmill_test(drafting
  SOURCES copy_finder_test.cpp length_policy_test.cpp speculation_test.cpp
  LIBRARIES Boost::headers tokenmill_engine)
