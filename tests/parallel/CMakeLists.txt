tokenmill_test(parallel SOURCES *.cpp LIBRARIES tokenmill_parallel)
