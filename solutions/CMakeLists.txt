# TensorCraft, as the header-only target tensorcraft::tensorcraft.
cmake_minimum_required(VERSION 3.22)
project(tensorcraft VERSION 0.1.0 LANGUAGES NONE)

add_library(tensorcraft INTERFACE)
add_library(tensorcraft::tensorcraft ALIAS tensorcraft)
target_include_directories(tensorcraft INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
target_compile_features(tensorcraft INTERFACE cuda_std_17)

include(CMakePackageConfigHelpers)
set(package_dir share/cmake/tensorcraft)
write_basic_package_version_file(tensorcraft-config-version.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY include/tensorcraft DESTINATION include)
install(TARGETS tensorcraft EXPORT tensorcraft)
install(EXPORT tensorcraft NAMESPACE tensorcraft:: FILE tensorcraft-config.cmake
  DESTINATION ${package_dir})
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/tensorcraft-config-version.cmake"
  DESTINATION ${package_dir})
