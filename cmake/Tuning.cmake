# Writes tuning.hpp from the one home of the constants, which Python reads directly.
file(GLOB tuning_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/pucg/settings/tuning/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tuning_sources})
set(constants)
foreach(source ${tuning_sources})
  file(STRINGS ${source} found REGEX "^[A-Z_]+ = ")
  list(APPEND constants ${found})
endforeach()
list(JOIN constants ";\nconstexpr auto " constants)
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/tuning.hpp CONTENT
     "#pragma once\nnamespace pucg::tuning {\nconstexpr auto @constants@;\n}\n" @ONLY)
