tokenmill_test(triton
  SOURCES *.cpp
  LIBRARIES tokenmill_triton)
