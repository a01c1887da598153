# How the odometry is doing. One per frame, also while it is lost, and one with each pose between frames.

string TRACKING=tracking  # the pose rests on the images
string COASTING=coasting  # the pose comes from the IMU or the wheels alone
string LOST=lost          # there is no pose

std_msgs/Header header  # the frame's stamp, and odom_frame
string state
uint32 inliers          # landmarks that agree with the pose
string reason           # what is wrong, in words; empty if nothing is
