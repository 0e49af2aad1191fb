tokenmill_test(jobs
  SOURCES *.cpp ../../sampling/plain_sampler.cpp
  LIBRARIES tokenmill_engine)
