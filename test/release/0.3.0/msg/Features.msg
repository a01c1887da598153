# One image's keypoints, best first.
# Positions are pixels of the source image; (0, 0) is the centre of its top-left pixel.

std_msgs/Header header  # the image's own header
uint32 width
uint32 height
string model            # superpoint, aliked or builtin

float32[] x
float32[] y
float32[] score

uint32 descriptor_size
float32[] descriptors  # descriptor_size per keypoint, of unit length; empty unless publish_descriptors is set
