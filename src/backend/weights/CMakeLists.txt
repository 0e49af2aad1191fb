find_library(XXHASH_LIBRARY xxhash REQUIRED)

tokenmill_library(backend_weights
  SOURCES *.cpp
  PUBLIC tokenmill_base
  PRIVATE ${XXHASH_LIBRARY})
