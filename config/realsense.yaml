# For realsense.launch.py. The driver's names are those of realsense-ros 4.56.
/**/camera:
  ros__parameters:
    enable_color: false
    # For a costmap. The odometry does not read it.
    enable_depth: true
    depth_module.depth_profile: "848x480x30"
    # The infrared pair has a global shutter, and comes rectified.
    enable_infra1: true
    enable_infra2: true
    depth_module.infra_profile: "848x480x30"
    # The projector's dots help the depth, but move with the camera. So it lights every other frame, and
    # only the dark ones are tracked.
    depth_module.emitter_enabled: 1
    depth_module.emitter_on_off: true
    enable_gyro: true
    enable_accel: true
    gyro_fps: 200
    # One imu topic, with the accelerometer interpolated to the gyro's stamps.
    unite_imu_method: 2
/**/matcher:
  ros__parameters:
    image_width: 848
    image_height: 480
/**/odometry:
  ros__parameters:
    # The root of the driver's TF. On a robot whose TF reaches it, give the robot's frame instead.
    base_frame: "camera_link"
