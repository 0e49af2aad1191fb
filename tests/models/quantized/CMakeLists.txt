tokenmill_test(quantized
  SOURCES *.cpp ../fixture.cpp
  LIBRARIES tokenmill_models tokenmill_backend_cpu tokenmill_backend_reference)
