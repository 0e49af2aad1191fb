add_subdirectory(${PROJECT_SOURCE_DIR}/bridge ${PROJECT_BINARY_DIR}/bridge)

tokenmill_library(text
  SOURCES chat_template.cpp detokenizer.cpp stop_matcher.cpp tokenizer.cpp tokenizer_config.cpp
          utf8.cpp
  PUBLIC tokenmill_base tokenmill_plan
  PRIVATE tokenmill_bridge)
