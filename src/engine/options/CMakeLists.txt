find_package(yaml-cpp REQUIRED)

# The target gained its namespace in yaml-cpp 0.8.
tokenmill_library(options
  SOURCES *.cpp
  PUBLIC tokenmill_base
  PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
