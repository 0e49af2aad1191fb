tokenmill_test(media SOURCES *_test.cpp LIBRARIES tokenmill_media)

add_executable(media_driver driver.cpp)
target_compile_options(media_driver PRIVATE -O0)
target_link_libraries(media_driver PRIVATE tokenmill_media)
