# Writes tuning.hpp from the one home of the constants, which Python reads directly.
set(tuning_source ${PROJECT_SOURCE_DIR}/python/pucg/settings/tuning.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tuning_source})
file(STRINGS ${tuning_source} constants REGEX "^[A-Z_]+ = ")
list(JOIN constants ";\nconstexpr auto " constants)
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/tuning.hpp CONTENT
     "#pragma once\nnamespace pucg::tuning {\nconstexpr auto @constants@;\n}\n" @ONLY)
