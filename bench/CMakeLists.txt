add_executable(write_logits write_logits.cpp)
target_link_libraries(write_logits PRIVATE tokenmill_models tokenmill_backend_cpu)

find_package(CLI11 REQUIRED)
add_library(bench_ceilings STATIC ceilings.cpp)
target_link_libraries(bench_ceilings PUBLIC tokenmill_backend_cpu CLI11::CLI11)

file(GLOB benchmarks CONFIGURE_DEPENDS *_speed.cpp)
foreach(source IN LISTS benchmarks)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE bench_ceilings tokenmill_models)
endforeach()
target_link_libraries(speculation_speed PRIVATE tokenmill_frontend tokenmill_options)
