tokenmill_library(backend_reference SOURCES *.cpp PUBLIC tokenmill_backend)
