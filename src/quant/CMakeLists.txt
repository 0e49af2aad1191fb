tokenmill_library(quant
  SOURCES *.cpp
  PUBLIC tokenmill_base)
# Loading a model runs every weight through these loops, which are written to vectorize.
target_compile_options(tokenmill_quant PRIVATE -O3 -fno-trapping-math)
