add_subdirectory(kernels)

tokenmill_library(backend_cpu
  SOURCES *.cpp
  PUBLIC tokenmill_backend tokenmill_backend_weights
  PRIVATE tokenmill_cpu_kernels)
# Its loops visit every weight at load, and need unrolling and vectorizing.
set_source_files_properties(packed_matrix.cpp PROPERTIES COMPILE_OPTIONS -O3)
