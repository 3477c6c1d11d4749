add_library(memvigil_settings INTERFACE)
target_include_directories(memvigil_settings INTERFACE ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(memvigil_settings INTERFACE MEMVIGIL_VERSION="${PROJECT_VERSION}" JSON_NO_IO)
target_compile_options(memvigil_settings INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-restrict
                       -fvisibility=hidden -fvisibility-inlines-hidden -ffunction-sections -fdata-sections)
target_link_libraries(memvigil_settings INTERFACE ${CMAKE_DL_LIBS} pthread) # apart from libc before glibc 2.34

# add_room(NAME DEPENDENCY...) builds every source under lib/NAME into the static library room_NAME.
function(add_room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(room_${name} STATIC ${sources})
  target_link_libraries(room_${name} PUBLIC memvigil_settings)
  foreach(dependency IN LISTS ARGN)
    if(TARGET room_${dependency})
      set(dependency room_${dependency})
    endif()
    target_link_libraries(room_${name} PUBLIC ${dependency})
  endforeach()
endfunction()
