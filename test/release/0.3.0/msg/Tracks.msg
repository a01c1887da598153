# The live tracks of one frame, oldest first. All arrays have one entry per track, and none holds NaN.
# Positions are pixels of the source image; (0, 0) is the centre of its top-left pixel.

std_msgs/Header header  # the (left) image's own header
uint32 width
uint32 height
bool is_keyframe
uint32 reset_count      # rises when the stream starts anew; no id is used twice in one stream
bool calibrated         # if false, the undistorted coordinates, their velocities and stereo depth are all 0

uint32[] id
uint32[] age  # frames in which it was seen before this one
float32[] x
float32[] y
float32[] vx  # pixels per second; 0 for a new track
float32[] vy

# Where the track's ray meets the plane z = 1, and its velocity there, per second.
float32[] undistorted_x
float32[] undistorted_y
float32[] undistorted_vx
float32[] undistorted_vy

# The same in the right camera of a stereo pair; 0 where has_right is false.
bool[] has_right
float32[] right_x
float32[] right_y
float32[] right_vx
float32[] right_vy
float32[] right_undistorted_x
float32[] right_undistorted_y
float32[] right_undistorted_vx
float32[] right_undistorted_vy

# Metres along the left camera's optical axis, from stereo or a depth image; 0 where has_depth is false.
bool[] has_depth
float32[] depth

# What an estimator needs beside the tracks, so that it can do without camera_info.
float32 focal_length                    # pixels per unit of the undistorted plane
bool stereo                             # the right camera's pose is known
geometry_msgs/Transform left_from_right # maps points of the right camera into the left
