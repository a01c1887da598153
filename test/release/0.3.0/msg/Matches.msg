# One per processed frame, also when nothing matched. All arrays have one entry per match.
# Positions are pixels of the source image; (0, 0) is the centre of its top-left pixel.

std_msgs/Header header                   # the current image's own header
bool has_reference                       # false on the first frame and after a reset
builtin_interfaces/Time reference_stamp  # of the image matched against
uint32 width
uint32 height

uint32[] index0  # into the reference image's Features
uint32[] index1  # into the current image's Features
float32[] x0     # in the reference image
float32[] y0
float32[] x1     # in the current image
float32[] y1
float32[] score  # 0 to 1
