# A keyframe shows a place that was stored earlier: the constraint that a pose graph needs for a loop.
# The arrays have one entry per verified match. Positions are pixels of the source images.

std_msgs/Header header               # the current image's own header
builtin_interfaces/Time place_stamp  # of the stored image; 0 if the place's name is no stamp
string place_name                    # the node names its places by their stamp in nanoseconds

float32[] x0     # in the stored image
float32[] y0
float32[] x1     # in the current image
float32[] y1
float32[] score  # 0 to 1

uint32 pose_inliers                         # matches that agree with the pose; 0 if there is no pose
geometry_msgs/Transform place_from_current  # the current optical frame in the stored image's, in metres
