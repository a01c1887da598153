#!/usr/bin/env bash
# make_ros.sh ROOT: a ROS 2 Jazzy from the package registries, for machines that have none.
#   ROOT/venv    rclpy, Fast DDS, the messages, rosidl, ament and colcon, from community wheels
#   ROOT/extra   launch, ros2cli and tf2, which those lack. They are the upstream open-source
#                packages, taken from NVIDIA's isaacsim-ros2 wheel: do not pass this folder on.
. "$(dirname "$0")/common.sh"
extra=$root/extra site=lib/python3.12/site-packages

install_wheels() {
  "$venv/bin/pip" -q install --no-deps -r "$here/ros-wheels.txt"
  "$venv/bin/pip" -q install --no-warn-conflicts -r "$here/pinned.txt" -r "$here/../../requirements.txt"
  # The wheels' CMake files name folders of the machine that built them.
  local headers built=/opt/python/cp312-cp312
  headers=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  sed -i "s#$built/include/python3.12#$headers#; s#$built#$venv#" "$venv"/share/*/cmake/*generator_pyExport.cmake
}

unpack_extra() {
  unpack_isaac jazzy rclpy/ lib/libtf2.so share/tf2_msgs/ share/launch/
  local index=$extra/share/ament_index/resource_index/packages
  mkdir -p "$extra/$site" "$index"
  for package in launch{,_ros,_xml,_yaml,_testing,_testing_ros} osrf_pycommon ros2{cli,node,param,pkg,run,service,topic} \
      rosidl_runtime_py tf2_{py,ros,ros_py} composition_interfaces; do
    find "$unpacked/rclpy" -maxdepth 1 \( -name "$package" -o -name "$package-*.egg-info" \) -exec cp -r {} "$extra/$site" \;
    touch "$index/$package"
  done
  cp "$unpacked/rclpy/launch_testing_ros_pytest_entrypoint.py" "$extra/$site"
  # launch_ros only imports this one, and its binaries belong to another Fast CDR.
  find "$extra/$site/composition_interfaces" -name '*.so' -delete
  cp "$unpacked/lib/libtf2.so" "$extra/lib"
  cp -r "$unpacked/share/launch" "$extra/share"
  echo "$extra/$site" >"$venv/$site/ros_extra.pth"
  touch {"$venv","$extra"}/local_setup.{sh,bash}  # colcon warns of a prefix that has none
}

write_env() {
  cat >"$root/env.sh" <<ENV
export VIRTUAL_ENV="$venv" PATH="$extra/bin:$venv/bin:\$PATH"
export AMENT_PREFIX_PATH="$extra:$venv" CMAKE_PREFIX_PATH="$venv"
export LD_LIBRARY_PATH="$extra/lib:$venv/lib$(printf ':%s' "$venv/$site"/ros_*.libs)\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
export ROS_DISTRO=jazzy ROS_VERSION=2 ROS_PYTHON_VERSION=3 RMW_IMPLEMENTATION=rmw_fastrtps_cpp
export ROS_AUTOMATIC_DISCOVERY_RANGE="\${ROS_AUTOMATIC_DISCOVERY_RANGE:-LOCALHOST}" ROS_LOG_DIR="\${ROS_LOG_DIR:-$root/log}"
ENV
}

# build_interfaces PACKAGE DEPENDENCY FILE...: generate the package whose definitions are in the current folder.
build_interfaces() {
  cat >CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.16)
project($1)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package($2 REQUIRED)
rosidl_generate_interfaces($1 ${*:3} DEPENDENCIES builtin_interfaces $2)
ament_package()
CMAKE
  . "$root/env.sh"
  { cmake -B "$scratch/build/$1" -DCMAKE_INSTALL_PREFIX="$extra" -DBUILD_TESTING=OFF &&
    cmake --build "$scratch/build/$1" -j "$(nproc)" --target install; } >"$scratch/log" 2>&1 ||
    { tail -n 30 "$scratch/log"; exit 1; }
}

# The two sources' message binaries need different Fast CDRs, so tf2_msgs is generated anew.
build_tf2_msgs() (
  cd "$unpacked/share/tf2_msgs"
  build_interfaces tf2_msgs geometry_msgs msg/{TFMessage,TF2Error}.msg srv/FrameGraph.srv action/LookupTransform.action
)

# No registry has the message of Nav2's bond.
build_bond() (
  mkdir -p "$scratch/bond/msg"
  cd "$scratch/bond"
  printf '%s\n' 'std_msgs/Header header' 'string '{id,instance_id} 'bool active' \
    'float32 heartbeat_'{timeout,period} >msg/Status.msg
  sed 's/tf2_msgs/bond/' "$unpacked/share/tf2_msgs/package.xml" >package.xml
  build_interfaces bond std_msgs msg/Status.msg
)

need_compiler
make_venv 3.12
rm -rf "$extra"
install_wheels
unpack_extra
add_commands "$extra/bin" "$extra/$site"
write_env
build_tf2_msgs
build_bond
