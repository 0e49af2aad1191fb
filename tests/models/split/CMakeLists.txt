tokenmill_test(split_models
  SOURCES *.cpp ../fixture.cpp
  LIBRARIES tokenmill_models tokenmill_parallel tokenmill_backend_cpu tokenmill_backend_reference)
