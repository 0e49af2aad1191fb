tokenmill_library(sampling
  SOURCES *.cpp
  PUBLIC tokenmill_plan)

# GCC vectorizes these loops only with both flags. Neither changes a result.
set_source_files_properties(row_kernels.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
