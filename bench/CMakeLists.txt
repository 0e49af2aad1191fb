add_executable(write_logits write_logits.cpp)
target_link_libraries(write_logits PRIVATE tokenmill_models tokenmill_backend_cpu)

find_package(CLI11 REQUIRED)
add_library(bench_ceilings STATIC ceilings.cpp)
target_link_libraries(bench_ceilings PUBLIC tokenmill_backend_cpu CLI11::CLI11)

add_executable(kernel_speed kernel_speed.cpp)
target_link_libraries(kernel_speed PRIVATE bench_ceilings)

add_executable(model_speed model_speed.cpp)
target_link_libraries(model_speed PRIVATE bench_ceilings tokenmill_models)
