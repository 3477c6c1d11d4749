# Programs and fakes for test/system/test_device_*.py, which skip what is not built here.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(device_jobs)

# add_device_job(EXECUTABLE|SHARED NAME SOURCE... [LINK LIBRARY...] [DEFINE MACRO...])
function(add_device_job kind name)
  cmake_parse_arguments(PARSE_ARGV 2 job "" "" "LINK;DEFINE")
  if(kind STREQUAL EXECUTABLE)
    add_executable(${name} ${job_UNPARSED_ARGUMENTS})
  else()
    add_library(${name} SHARED ${job_UNPARSED_ARGUMENTS})
  endif()
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib
                             ${PROJECT_SOURCE_DIR}/hooks .)
  target_compile_definitions(${name} PRIVATE ${job_DEFINE})
  target_compile_options(${name} PRIVATE -O0 -g1)
  target_link_libraries(${name} PRIVATE -Wl,--no-as-needed ${job_LINK} ${CMAKE_DL_LIBS})
  add_dependencies(device_jobs ${name})
endfunction()

# Gives every symbol of a library the version that the real runtime of that release has.
function(version_as_cudart name major)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "libcudart.so.${major} { global: *; };")
  target_link_options(${name} PRIVATE LINKER:--version-script=${script})
endfunction()

add_device_job(SHARED loader_linked loader_job.c DEFINE NAME=2)
add_device_job(SHARED loader_plain loader_job.c DEFINE NAME=3)
target_link_options(loader_plain PRIVATE LINKER:-z,now)
add_device_job(EXECUTABLE loader_job loader_job.c DEFINE NAME=1 LINK loader_linked)
foreach(major 12 13 14)
  add_device_job(SHARED loader_runtime${major} loader_job.c DEFINE RUNTIME=${major})
  version_as_cudart(loader_runtime${major} ${major})
  add_device_job(SHARED loader_user${major} loader_job.c DEFINE NAME=1${major} LINK loader_runtime${major})
endforeach()
add_device_job(SHARED c10_cpu_as_gpu cpu_as_gpu.cc)

find_package(Java QUIET COMPONENTS Development)
file(REAL_PATH "${Java_JAVAC_EXECUTABLE}" javac)
cmake_path(GET javac PARENT_PATH java_programs)
find_path(JNI_INCLUDE_DIR jni.h HINTS ${java_programs}/../include)
if(Java_FOUND AND JNI_INCLUDE_DIR)
  include_directories(SYSTEM ${JNI_INCLUDE_DIR} ${JNI_INCLUDE_DIR}/linux)
  add_custom_command(OUTPUT Trainer.class OffHeap.class DEPENDS jvm/Trainer.java jvm/OffHeap.java
                     COMMAND ${Java_JAVAC_EXECUTABLE} --release 11 -d . ${CMAKE_CURRENT_SOURCE_DIR}/jvm/Trainer.java
                             ${CMAKE_CURRENT_SOURCE_DIR}/jvm/OffHeap.java)
  add_device_job(EXECUTABLE jvm_signatures jvm/signatures.cc OffHeap.class)
endif()

find_package(CUDAToolkit 12.0 QUIET)
find_path(CUPTI_INCLUDE_DIR cupti_callbacks.h
          HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include)
if(NOT CUDAToolkit_FOUND OR NOT CUPTI_INCLUDE_DIR)
  message(STATUS "No CUDA toolkit of 12.0 or later with CUPTI: the tests against the fake GPU will be skipped")
  return()
endif()
include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS} ${CUPTI_INCLUDE_DIR})

add_device_job(SHARED signatures signatures.cc)

# The fakes go by the real libraries' names, so they have a folder of their own.
function(add_fake name file version)
  add_device_job(SHARED ${name} ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fakes)
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic)
endfunction()

add_fake(fake_driver cuda 1 fake_driver.cc fake_lookup.cc)
add_fake(fake_nvml nvidia-ml 1 fake_nvml.cc LINK fake_driver)
add_fake(fake_cupti cupti 13 fake_cupti.cc LINK fake_driver)
# Its symbols have no version, so that a preload puts them in front of any real runtime's.
add_fake(fake_runtime cudart_fake 1 fake_runtime.cc)
add_fake(null_runtime cudart_null 1 null_kernels.cc null_functions.c)

add_device_job(EXECUTABLE driver_job driver_job.cc)
add_device_job(EXECUTABLE driver_job_linked driver_job.cc DEFINE LINKED LINK fake_driver)
add_device_job(SHARED fake_torch fake_torch.cc)
add_device_job(EXECUTABLE device_bench ../bench/device_calls.cc LINK fake_runtime fake_torch)
target_compile_options(device_bench PRIVATE -O2)

# The example, with the real runtime linked in each way.
foreach(linkage static shared)
  add_custom_command(OUTPUT cuda_example_${linkage}
                     COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -g -cudart ${linkage} -L${CUDAToolkit_LIBRARY_DIR}
                             -Xlinker -rpath=${CUDAToolkit_LIBRARY_DIR} -I${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_SOURCE_DIR}/examples/cuda_trainer.cu -o cuda_example_${linkage}
                             -L$<TARGET_FILE_DIR:memvigil> -Xlinker -rpath=$<TARGET_FILE_DIR:memvigil> -lmemvigil
                     DEPENDS ${PROJECT_SOURCE_DIR}/examples/cuda_trainer.cu)
endforeach()
add_custom_target(cuda_example ALL DEPENDS cuda_example_static cuda_example_shared)
add_dependencies(cuda_example memvigil)
add_dependencies(device_jobs cuda_example)

if(TARGET jvm_signatures)
  add_device_job(SHARED trainer_jni jvm/trainer_jni.c LINK fake_runtime)
endif()
