tokenmill_test(quant
  SOURCES block_formats_test.cpp float_types_test.cpp
  LIBRARIES tokenmill_quant)
