add_executable(gguf_driver driver.cpp)
target_compile_options(gguf_driver PRIVATE -O0)
target_link_libraries(gguf_driver PRIVATE tokenmill_checkpoint)
