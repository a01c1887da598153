cmake_minimum_required(VERSION 3.16)
project(featmatch_ros)

set(FEATMATCH_MODEL "auto" CACHE STRING "Whose engines to build on install: auto, superpoint, aliked, builtin or none")

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

rosidl_generate_interfaces(${PROJECT_NAME} msg/Features.msg msg/Matches.msg msg/OdometryStatus.msg
  msg/Progress.msg msg/Revisit.msg msg/Tracks.msg srv/NamePlace.srv
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)
ament_export_dependencies(rosidl_default_runtime)

# rosidl has claimed ament_python_install_package, so the modules go in beside its messages.
ament_get_python_install_dir(python_dir)
# --symlink-install excludes only by a file's own name, and a link to the lock of Numba's cache cannot be locked.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${python_dir}/${PROJECT_NAME}
  PATTERN "__pycache__" EXCLUDE PATTERN "*.lock" EXCLUDE PATTERN "*.nb?" EXCLUDE)
install(DIRECTORY engines/builtin DESTINATION ${python_dir}/${PROJECT_NAME})
install(DIRECTORY msg/ DESTINATION ${python_dir}/${PROJECT_NAME}/msg_files)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)

# Each program names the Python that built it, so that it finds a virtual environment's packages.
function(add_program name module interrupted)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/programs/${name})
  configure_file(resource/program.in ${program} @ONLY)
  foreach(destination lib/${PROJECT_NAME} ${ARGN})
    install(PROGRAMS ${program} DESTINATION ${destination})
  endforeach()
endfunction()
add_program(featmatch cli.main 130 bin)
add_program(front_end ros.both_nodes 0)
add_program(matcher ros.matcher.node 0)
add_program(odometry ros.odometry.node 0)

if(NOT FEATMATCH_MODEL STREQUAL "none")
  configure_file(engines/install_hook.cmake.in install_hook.cmake @ONLY)
  install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install_hook.cmake)
  configure_file(resource/compile_odometry.cmake.in compile_odometry.cmake @ONLY)
  install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/compile_odometry.cmake)
endif()

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(tests test TIMEOUT 1800 WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

ament_package()
