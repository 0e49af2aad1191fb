tokenmill_test(gguf
  SOURCES *.cpp ../fixture.cpp
  LIBRARIES tokenmill_models tokenmill_text tokenmill_backend_cpu tokenmill_backend_reference)
