tokenmill_test(quant
  SOURCES *.cpp
  LIBRARIES tokenmill_quant)
