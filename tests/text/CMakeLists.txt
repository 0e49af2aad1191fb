tokenmill_test(text SOURCES *_test.cpp LIBRARIES tokenmill_text)

add_executable(text_driver driver.cpp)
target_compile_options(text_driver PRIVATE -O0)
target_link_libraries(text_driver PRIVATE tokenmill_text)
