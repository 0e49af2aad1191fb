find_library(XXHASH_LIBRARY xxhash REQUIRED)

tokenmill_library(backend_weights
  SOURCES cache_file.cpp cache_folder.cpp weight_store.cpp
  PUBLIC tokenmill_base
  PRIVATE ${XXHASH_LIBRARY})
