# Finds the interpreter, and installs the package, the command, the blocks and the examples.

if(NOT Python_EXECUTABLE)
  # The first python3 on PATH is often not the one that has GNU Radio.
  find_program(first_python NAMES python3 python)
  foreach(candidate ${first_python} /usr/bin/python3)
    execute_process(COMMAND ${candidate} -c "import gnuradio.gr" RESULT_VARIABLE failed ERROR_QUIET)
    if(NOT failed)
      set(Python_EXECUTABLE ${candidate} CACHE FILEPATH "The Python to install for")
      break()
    endif()
  endforeach()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)

if(SKBUILD)
  set(python_dir .)
  set(data_dir ${SKBUILD_DATA_DIR}/share)
else()
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/site_dir.py ${CMAKE_INSTALL_PREFIX}
    OUTPUT_VARIABLE python_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(GR_PYTHON_DIR)
    set(python_dir ${GR_PYTHON_DIR})
  endif()
  set(data_dir share)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/pucg.in pucg @ONLY)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/pucg DESTINATION bin)
  message(STATUS "Python package: ${python_dir}, for ${Python_EXECUTABLE}")
endif()

install(DIRECTORY python/ DESTINATION ${python_dir} FILES_MATCHING PATTERN *.py PATTERN *.c PATTERN py.typed
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY grc apps DESTINATION ${python_dir}/pucg FILES_MATCHING PATTERN *.yml
        PATTERN *.grc PATTERN *.md PATTERN __pycache__ EXCLUDE)
install(DIRECTORY grc/ DESTINATION ${data_dir}/gnuradio/grc/blocks FILES_MATCHING PATTERN *.yml)
