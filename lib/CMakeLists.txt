set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The loops are vectorised by hand. -O3 only adds build time, and the compiler's own vectoriser
# packs scalar state in ways that slow the per-sample algorithms by about 8%.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options(-Wall -Wextra $<$<BOOL:${PUCG_WERROR}>:-Werror>)

include(${PROJECT_SOURCE_DIR}/cmake/Tuning.cmake)
add_library(pucg STATIC dispatch.cpp models/dispatch.cpp)
target_include_directories(pucg PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
add_library(pucg::pucg ALIAS pucg)
target_compile_features(pucg PUBLIC cxx_std_17)
target_include_directories(pucg PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                       $<INSTALL_INTERFACE:include>)

function(add_kernel name vector_bytes)
  foreach(real float double)
    set(kernel kernel_${name}_${real})
    add_library(${kernel} OBJECT kernel.cpp "$<$<STREQUAL:${real},float>:tools.cpp;models/kernel.cpp>")
    target_include_directories(${kernel} PRIVATE ${PROJECT_SOURCE_DIR}/include . ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(${kernel} PRIVATE PUCG_VECTOR_BYTES=${vector_bytes} PUCG_REAL=${real})
    target_compile_options(${kernel} PRIVATE -ffp-contract=fast -fno-math-errno -fno-tree-vectorize ${ARGN})
    # Starting the long chains of each sample early gains another 6%.
    target_compile_options(${kernel} PRIVATE
                           "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
    target_sources(pucg PRIVATE $<TARGET_OBJECTS:${kernel}>)
  endforeach()
endfunction()

# First, so that the linker keeps the baseline's copy of any standard-library function.
add_kernel(baseline 16)
if(PUCG_WIDE AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel(avx2 32 -mavx2 -mfma -mbmi -mpopcnt)
  add_kernel(avx512 64 -mavx512f -mavx512dq -mavx512vl -mfma -mbmi -mpopcnt)
  target_compile_definitions(pucg PRIVATE PUCG_X86)
endif()

if(NOT SKBUILD)
  install(TARGETS pucg EXPORT pucg ARCHIVE DESTINATION lib)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)
  install(EXPORT pucg NAMESPACE pucg:: FILE pucgConfig.cmake DESTINATION lib/cmake/pucg)
endif()

if(PUCG_PYTHON)
  execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir ERROR_QUIET
                  OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(Python_Development.Module_FOUND)
    # Before 2.12, pybind11 gives arrays of NumPy 2 a stride of zero, and says nothing. The module
    # checks again when it is imported, since NumPy may change after the build.
    execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.__version__)" ERROR_QUIET
                    OUTPUT_VARIABLE numpy_version OUTPUT_STRIP_TRAILING_WHITESPACE)
    find_package(pybind11 CONFIG HINTS ${pybind11_hint})
    if(pybind11_FOUND AND pybind11_VERSION VERSION_LESS 2.12 AND numpy_version VERSION_GREATER_EQUAL 2)
      message(FATAL_ERROR "NumPy ${numpy_version} needs pybind11 2.12 or later, not "
                          "${pybind11_VERSION}: ${Python_EXECUTABLE} -m pip install -U pybind11")
    endif()
  endif()
  if(pybind11_FOUND)
    pybind11_add_module(_native NO_EXTRAS binding.cpp)
    target_link_libraries(_native PRIVATE pucg)
    target_include_directories(_native PRIVATE .)
    install(TARGETS _native DESTINATION ${python_dir}/pucg)
    if(PUCG_IN_PLACE)
      set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                               ${PROJECT_SOURCE_DIR}/python/pucg)
    endif()
  else()
    message(WARNING "No pybind11 or Python headers: Python will run on NumPy, which is far slower.")
  endif()
endif()
