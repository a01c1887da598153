# Every parameter at its default. Copy it, change what you need, and pass it as params_file:=FILE.
# Those marked (live) can change while the node runs.
/**/matcher:
  ros__parameters:
    # The networks. auto: superpoint if its official weights are installed, else builtin. Allowed: auto, superpoint, aliked, builtin.
    model: "auto"
    # What runs them. auto: tensorrt if it is installed and has a GPU, else cpu. Allowed: auto, tensorrt, cpu.
    backend: "auto"
    # Sets max_keypoints, max_side and layers. auto: quality on a GPU, fast on a CPU. Allowed: auto, quality, fast.
    preset: "auto"
    # Keypoints per image. 0: the preset's. Allowed: 0 to 4096.
    max_keypoints: 0
    # Longer images are shrunk to this, and very wide or tall ones less. 0: the preset's. Allowed: 0 to 4096.
    max_side: 0
    # The most matcher layers to run. 0: the preset's. Allowed: 0 to 32.
    layers: 0
    # Stop the matcher once 95% of the keypoints are confident.
    early_exit: true
    # Lowest keypoint score. Negative: the model's own. Allowed: -1 to 1. (live)
    keypoint_threshold: -1.0
    # Lowest match score. Allowed: 0 to 1. (live)
    match_threshold: 0.1
    # Align each match's second point on the full-size images. Keypoints and tracks stay. (live)
    refine_matches: true
    # The image that each frame's matches refer to. Allowed: previous, keyframe. (live)
    reference: "previous"
    # An image of the camera's size. No keypoints where it is black.
    mask: ""
    # A folder with the official checkpoints. Also FEATMATCH_WEIGHTS.
    weights: ""
    # Your own extractor checkpoint (.pth or .safetensors).
    extractor_weights: ""
    # Your own LightGlue checkpoint (.pth or .safetensors).
    matcher_weights: ""
    # An extractor that another project exported to ONNX.
    extractor_onnx: ""
    # A matcher that another project exported to ONNX.
    matcher_onnx: ""
    # Which GPU to use. Allowed: 0 to 63.
    device: 0
    # With image_height, a size to warm up before any frame. Allowed: 0 to 16384.
    image_width: 0
    # See image_width. Allowed: 0 to 16384.
    image_height: 0
    # Tracks per frame. Allowed: 1 to 4096. (live)
    max_tracks: 200
    # Pixels by which a track may miss the camera's motion between two frames. Allowed: 0.1 to 100. (live)
    outlier_threshold: 1.0
    # Pixels by which a stereo match may miss its epipolar line. Allowed: 0.1 to 1000. (live)
    epipolar_threshold: 1.5
    # The bits that a 16-bit image uses. 0: judged from the images. Allowed: 0 to 16.
    bit_depth: 0
    # Run LightGlue in our own CUDA kernels where the GPU allows. Else TensorRT runs it, more slowly.
    matcher_kernels: true
    # Configure and activate at start-up. The launch files turn it on.
    autostart: false
    # Seconds by which the IMU's clock is ahead, beyond what a calibration says. Allowed: -4e+09 to 4e+09.
    imu_offset: 0.0
    # A factor on the IMU's accelerations; -1 turns their sign. Allowed: -1000 to 1000.
    accel_scale: 1.0
    # Names of several cameras. Each prefixes that camera's topics.
    cameras: [""]
    # compressed: read CompressedImage from image/compressed. Allowed: raw, compressed.
    transport: "raw"
    # Subscribe reliably and queue frames, for replay. Else the newest frame wins.
    lossless: false
    # Frames that may wait per camera, with lossless. Allowed: 1 to 1000.
    queue_size: 200
    # MiB that those frames may take per camera, with lossless. Allowed: 1 to 65536.
    queue_megabytes: 512
    # Also read right/image and right/camera_info.
    stereo: false
    # Each image holds a stereo pair: the left camera's half, then the right's.
    side_by_side: false
    # Seconds between a stereo pair's stamps. Depth gets at least 0.02. Allowed: 0 to 1. (live)
    sync_tolerance: 0.005
    # Seconds that an image waits for its right image, depth or mask. With lossless, at least 1. Allowed: 0 to 10. (live)
    sync_wait: 0.1
    # Depth units per metre. 0: the calibration file's, else 1000 for integers and 1 for floats. Allowed: 0 to 1e+06. (live)
    depth_scale: 0.0
    # The depth is in the image's pixels, whatever its topic, frame and camera_info say.
    aligned_depth: false
    # A calibration file, used in place of camera_info. It may hold both cameras.
    calibration: ""
    # The right camera's calibration file.
    right_calibration: ""
    # The camera's optical frame in TF (z forward, y down). Empty: the images' frame_id.
    camera_frame: ""
    # Which of camera_info's two calibrations fits the images. auto: rectified if the topic says rect. Allowed: auto, rectified, raw.
    image_geometry: "auto"
    # Fill in the descriptors of features. (live)
    publish_descriptors: false
    # What debug_image shows. Allowed: both, matches, tracks. (live)
    debug_view: "both"
    # Also publish tracks for VINS-Mono or VINS-Fusion. Allowed: none, mono, fusion.
    vins: "none"
    # The oldest this many tracks go to VINS. Allowed: 1 to 4096. (live)
    vins_max_features: 150
    # The most clouds a second for VINS. 0 is every frame. Allowed: 0 to 1000. (live)
    vins_rate: 10.0
    # Keep a map of this many places, and publish revisits. 0: none, or 2000 with places_file. Allowed: 0 to 100000.
    max_places: 0
    # Seconds before a place can be revisited. Allowed: 0 to 86400. (live)
    revisit_age: 10.0
    # The map's file: loaded at configure, and saved now and then and at cleanup. (live)
    places_file: ""
    # Add to the map. Else it is only used, and its file stays as it is. (live)
    extend_map: true
/**/odometry:
  ros__parameters:
    # Configure and activate at start-up. The launch files turn it on.
    autostart: false
    # Seconds by which the IMU's clock is ahead, beyond what a calibration says. Allowed: -4e+09 to 4e+09.
    imu_offset: 0.0
    # A factor on the IMU's accelerations; -1 turns their sign. Allowed: -1000 to 1000.
    accel_scale: 1.0
    # The fixed frame: where base_frame was at the first pose. With an IMU, its z is up.
    odom_frame: "odom"
    # The map's name in TF, where the matcher keeps one. Empty: no broadcast.
    map_frame: "map"
    # The robot's frame. Without a TF to the camera, the pose is the camera's own.
    base_frame: "base_link"
    # Broadcast odom_frame to base_frame, or to the root of its TF tree. (live)
    publish_tf: true
    # The camera's optical frame in TF (z forward, y down). Empty: the images' frame_id.
    camera_frame: ""
    # Wheel odometry's fixed frame in TF, as a prior and to coast on. Empty: the topic wheel_odom.
    guess_frame: ""
    # The robot moves in the plane of base_frame's x and y, and turns about its z.
    planar: false
    # Seconds for which the IMU alone may carry the pose. The wheels have no limit. Allowed: 0 to 45. (live)
    max_coast: 2.0
    # A factor on the pose's and the twist's covariance. Allowed: 1e-06 to 1e+06. (live)
    covariance_scale: 1.0
    # A calibration file with the mountings of the cameras and the IMU. Else TF is used.
    calibration: ""
    # The file that save_calibration writes. With {camera} in it, one for each camera. (live)
    calibration_output: ""
    # The matcher's cameras. They are one rigid rig, with one pose.
    cameras: [""]
    # For replay: publish a pose for every frame, however late it comes.
    lossless: false
    # Locate the robot in the matcher's map. That needs its max_places or places_file.
    relocalise: true
    # Also publish odom and TF for each sample of the IMU.
    publish_at_imu_rate: false
    # A depth camera's sigma at 1 m, in metres. It grows with the square of the distance. Allowed: 1e-06 to 1. (live)
    depth_noise: 0.005
    # The wheels' sigma, as a share of the distance and of the angle. Allowed: 1e-06 to 10. (live)
    wheel_slip: 0.05
    # The motion that the wheels do not see, in metres and radians per root second. Allowed: 1e-06 to 10. (live)
    wheel_sway: 0.02
    # The gyro's noise density in rad/s/sqrt(Hz), where no calibration file gives it. Allowed: 1e-09 to 10.
    gyro_noise: 0.001
    # The accelerometer's noise density in m/s^2/sqrt(Hz), where no calibration file gives it. Allowed: 1e-09 to 10.
    accel_noise: 0.01
    # The gyro's bias walk in rad/s^2/sqrt(Hz), where no calibration file gives it. Allowed: 1e-09 to 10.
    gyro_walk: 0.0001
    # The accelerometer's bias walk in m/s^3/sqrt(Hz), where no calibration file gives it. Allowed: 1e-09 to 10.
    accel_walk: 0.003
