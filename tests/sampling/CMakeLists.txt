tokenmill_test(sampling
  SOURCES plain_sampler.cpp row_kernels_test.cpp sampler_test.cpp sampling_params_test.cpp
  LIBRARIES tokenmill_sampling)
