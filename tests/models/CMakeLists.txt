tokenmill_test(models
  SOURCES *.cpp
  LIBRARIES tokenmill_models tokenmill_backend_cpu tokenmill_backend_reference)
