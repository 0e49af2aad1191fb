tokenmill_library(backend SOURCES *.cpp PUBLIC tokenmill_base tokenmill_plan tokenmill_quant)

add_subdirectory(reference)
add_subdirectory(weights)
add_subdirectory(cpu)
