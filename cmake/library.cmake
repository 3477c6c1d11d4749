# libmemvigil.so enters processes that bring their own C++ runtime, so it carries a private one, exports
# only the hooks and the C ABI, and needs only glibc. GNU ld is asked for because
# its --wrap leaves a symbol's definition alone.
file(GLOB_RECURSE hook_sources CONFIGURE_DEPENDS hooks/*.cc hooks/*.S)
file(GLOB_RECURSE symbol_lists CONFIGURE_DEPENDS hooks/*symbols.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${symbol_lists})

set(exported "    memvigil_*;\n    PyInit_memvigil;\n")
foreach(list IN LISTS symbol_lists)
  file(READ ${list} text)
  string(REGEX MATCHALL "[ \n]X\\([A-Za-z0-9_]+" rows "${text}")
  foreach(row IN LISTS rows)
    string(REGEX REPLACE ".*\\(" "" symbol "${row}")
    string(APPEND exported "    ${symbol};\n")
  endforeach()
endforeach()
set(export_list ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${export_list} CONTENT "{\n  global:\n${exported}  local: *;\n};\n")

add_library(memvigil SHARED ${hook_sources})
add_library(memvigil::memvigil ALIAS memvigil)
target_include_directories(memvigil PRIVATE hooks
                           INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(memvigil PRIVATE room_agent ${CMAKE_DL_LIBS} pthread)
target_compile_options(memvigil PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O2 -fno-builtin-malloc -fno-builtin-free>)
set_source_files_properties(hooks/confinement.cc hooks/heap.cc hooks/items.cc hooks/operators.cc
                            hooks/programs.cc hooks/standing_aside.cc hooks/device/cpu_tensors.cc hooks/device/optimizers.cc
                            hooks/abort.cc hooks/children.cc
                            PROPERTIES COMPILE_OPTIONS -fno-exceptions
                            SKIP_UNITY_BUILD_INCLUSION ON)
target_link_options(memvigil PRIVATE -fuse-ld=bfd -static-libstdc++ -static-libgcc
                    LINKER:--version-script=${export_list},--gc-sections,--as-needed,-z,now,-z,nodelete,-z,defs)
# Before glibc 2.34 shm_open is in librt, and the hook can forward only to a library that is loaded.
target_link_libraries(memvigil PRIVATE -Wl,--push-state,--no-as-needed rt -Wl,--pop-state)
# Nothing within the library refers to the C ABI, so the linker is told to.
target_link_options(memvigil PRIVATE LINKER:--undefined=memvigil_version,--undefined=memvigil_native_module,--undefined=memvigil_say)
foreach(symbol malloc calloc realloc free _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm)
  target_link_options(memvigil PRIVATE LINKER:--wrap=${symbol})
endforeach()

# The file keeps its plain name, which programs of the first release ask for, and a wheel can hold no link.
# So the versioned name is the link. Of two SONAMEs the linker takes the later.
set(soname libmemvigil.so.0)
target_link_libraries(memvigil PRIVATE -Wl,-soname,${soname})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_custom_command(TARGET memvigil POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink libmemvigil.so $<TARGET_FILE_DIR:memvigil>/${soname})
configure_file(cmake/memvigil.pc.in lib/pkgconfig/memvigil.pc @ONLY)

# So that any loader accepts the library. The tool runs on the machine that builds.
set(loosen ${PROJECT_BINARY_DIR}/loosen-imports)
add_custom_command(OUTPUT ${loosen} DEPENDS cmake/loosen_imports.cc hooks/glibc_floor.h
                   COMMAND $<IF:$<BOOL:${CMAKE_CROSSCOMPILING}>,c++,${CMAKE_CXX_COMPILER}> -std=c++20 -static-libstdc++
                           -static-libgcc ${PROJECT_SOURCE_DIR}/cmake/loosen_imports.cc -o ${loosen})
add_custom_target(loosen_imports DEPENDS ${loosen})
add_dependencies(memvigil loosen_imports)
add_custom_command(TARGET memvigil POST_BUILD COMMAND ${loosen} $<TARGET_FILE:memvigil>)
include(CheckLinkerFlag)
check_linker_flag(CXX LINKER:--fatal-warnings,-z,nopack-relative-relocs linker_can_pack_relocations)
if(linker_can_pack_relocations)
  target_link_options(memvigil PRIVATE LINKER:-z,nopack-relative-relocs)
endif()
set_target_properties(memvigil PROPERTIES LINK_DEPENDS "${export_list};${loosen}")

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/memvigil/python)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bindings/python/memvigil ${PROJECT_BINARY_DIR}/lib/memvigil/python/memvigil SYMBOLIC)
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
endif()
