"""What the sensors deliver: stamps, images and IMU samples."""
