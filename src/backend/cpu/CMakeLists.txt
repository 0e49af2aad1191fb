add_subdirectory(kernels)

tokenmill_library(backend_cpu
  SOURCES *.cpp
  PUBLIC tokenmill_backend tokenmill_backend_weights
  PRIVATE tokenmill_cpu_kernels)
# Their loops visit every weight at load, and need unrolling and vectorizing.
set_source_files_properties(packed_matrix.cpp panel_rows.cpp PROPERTIES COMPILE_OPTIONS -O3)
