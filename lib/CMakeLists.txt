set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The loops are vectorised by hand. -O3 only adds build time, and the compiler's own vectoriser
# packs scalar state in ways that slow the per-sample algorithms by about 8%.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options(-Wall -Wextra $<$<BOOL:${PUCG_WERROR}>:-Werror>)

add_library(pucg STATIC dispatch.cpp)
add_library(pucg::pucg ALIAS pucg)
target_compile_features(pucg PUBLIC cxx_std_17)
target_include_directories(pucg PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                       $<INSTALL_INTERFACE:include>)

function(add_kernel name vector_bytes)
  add_library(kernel_${name} OBJECT kernel.cpp)
  target_include_directories(kernel_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include .)
  target_compile_definitions(kernel_${name} PRIVATE PUCG_VECTOR_BYTES=${vector_bytes})
  target_compile_options(kernel_${name} PRIVATE -ffp-contract=fast -fno-math-errno
                                                -fno-tree-vectorize ${ARGN})
  # Starting the long chains of each sample early gains another 6%.
  target_compile_options(kernel_${name} PRIVATE
                         "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  target_sources(pucg PRIVATE $<TARGET_OBJECTS:kernel_${name}>)
endfunction()

# First, so that the linker keeps the baseline's copy of any standard-library function.
add_kernel(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel(avx2 32 -mavx2 -mfma)
  add_kernel(avx512 64 -mavx512f -mavx512dq -mavx512vl -mfma)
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
    find_package(pybind11 CONFIG HINTS ${pybind11_hint})
  endif()
  if(pybind11_FOUND)
    pybind11_add_module(_native NO_EXTRAS binding.cpp)
    target_link_libraries(_native PRIVATE pucg)
    install(TARGETS _native DESTINATION ${python_dir}/pucg)
    if(PUCG_IN_PLACE)
      set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                               ${PROJECT_SOURCE_DIR}/python/pucg)
    endif()
  else()
    message(WARNING "No pybind11 or Python headers: Python will run on NumPy, which is far slower.")
  endif()
endif()
