tokenmill_test(models
  SOURCES allocation_test.cpp fixture.cpp loading_test.cpp logits_test.cpp model_config_test.cpp
  LIBRARIES tokenmill_models tokenmill_backend_cpu tokenmill_backend_reference)
