tokenmill_test(frontend
  SOURCES *.cpp
  LIBRARIES tokenmill_frontend)
