# robot_localization's EKF on our odometry. Give this file to both:
#   ros2 launch featmatch_ros odometry.launch.py params_file:=ekf.yaml
#   ros2 run robot_localization ekf_node --ros-args --params-file ekf.yaml
/**/odometry:
  ros__parameters:
    # The EKF publishes odom to base_link.
    publish_tf: false
/**/ekf_filter_node:
  ros__parameters:
    frequency: 30.0
    sensor_timeout: 0.2
    two_d_mode: false
    publish_tf: true
    odom_frame: "odom"
    base_link_frame: "base_link"
    world_frame: "odom"
    # Images arrive later than other sensors, so the filter has to go back for them.
    smooth_lagged_data: true
    history_length: 1.0
    # The twist alone: the pose is its sum, and to fuse both would count each motion twice.
    # The same goes for an IMU or wheels that our node already uses. Add other sensors as odom1 or imu0.
    odom0: "odom"
    odom0_config: [false, false, false,  # x, y, z
                   false, false, false,  # roll, pitch, yaw
                   true,  true,  true,   # their rates: linear
                   true,  true,  true,   # and angular
                   false, false, false]  # accelerations
    odom0_queue_size: 10
    odom0_differential: false
    odom0_relative: false
