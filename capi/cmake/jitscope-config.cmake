# find_package(jitscope) defines these targets:
#
#   jitscope::jitscope   the shared library
#   jitscope::static     the static library
#   jitscope::command    the command, which a spawned executor needs

if(TARGET jitscope::jitscope)
    return()
endif()

# The prefix is found from here, so an installation can be moved.
get_filename_component(_jitscope_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_jitscope_prefix "${_jitscope_prefix}/../../.." ABSOLUTE)

add_library(jitscope::jitscope SHARED IMPORTED)
set_target_properties(jitscope::jitscope PROPERTIES
    IMPORTED_LOCATION "${_jitscope_prefix}/lib/libjitscope.so.0"
    IMPORTED_SONAME libjitscope.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_jitscope_prefix}/include")

add_library(jitscope::static STATIC IMPORTED)
set_target_properties(jitscope::static PROPERTIES
    IMPORTED_LOCATION "${_jitscope_prefix}/lib/libjitscope.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_jitscope_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;m;dl")
# Debuggers look for these two by name, and strip keeps only what is exported.
set_property(TARGET jitscope::static PROPERTY INTERFACE_LINK_OPTIONS
    "LINKER:--export-dynamic-symbol=__jit_debug_descriptor"
    "LINKER:--export-dynamic-symbol=__jit_debug_register_code")

add_executable(jitscope::command IMPORTED)
set_target_properties(jitscope::command PROPERTIES
    IMPORTED_LOCATION "${_jitscope_prefix}/bin/jitscope")

unset(_jitscope_prefix)
