tokenmill_test(frontend
  SOURCES choice_decoder_test.cpp generation_defaults_test.cpp served_model_test.cpp
  LIBRARIES tokenmill_frontend)
