cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX CUDA)

if(TENSORCRAFT_SOURCE)
  add_subdirectory("${TENSORCRAFT_SOURCE}" tensorcraft)
else()
  find_package(tensorcraft 0.1 REQUIRED)
endif()

# Two files that both include everything, so that a definition that is not inline fails to link.
add_executable(outside main.cu second.cu)
target_link_libraries(outside PRIVATE tensorcraft::tensorcraft)
target_compile_options(outside PRIVATE -Werror=all-warnings "-Xcompiler=-Wall,-Wextra,-Werror")
