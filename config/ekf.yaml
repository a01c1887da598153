# robot_localization's EKF on our odometry. It publishes odometry/filtered. Give this file to both:
#   ros2 launch featmatch_ros odometry.launch.py params_file:=ekf.yaml
#   ros2 run robot_localization ekf_node --ros-args --params-file ekf.yaml
/**/odometry:
  ros__parameters:
    # TF stays ours. It stops when the pose is lost, and leaves room for the wheels' own frame.
    publish_tf: true
/**/ekf_filter_node:
  ros__parameters:
    frequency: 30.0
    # Never predict for want of measurements: the filter would drive on at its last speed, without end.
    sensor_timeout: 1000000.0
    two_d_mode: false
    publish_tf: false
    odom_frame: "odom"
    base_link_frame: "base_link"
    world_frame: "odom"
    # Images arrive later than other sensors, so the filter has to go back for them.
    smooth_lagged_data: true
    history_length: 1.0
    # The pose as well as the twist. After a gap the filter predicts across all of it, and only a pose
    # brings it back. Add other sensors as odom1 or imu0, but none that our node already uses.
    odom0: "odom"
    odom0_config: [true,  true,  true,   # x, y, z
                   true,  true,  true,   # roll, pitch, yaw
                   true,  true,  true,   # their rates: linear
                   true,  true,  true,   # and angular
                   false, false, false]  # accelerations
    odom0_queue_size: 10
    odom0_differential: false
    odom0_relative: false
