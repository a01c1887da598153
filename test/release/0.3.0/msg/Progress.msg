# How far a lossless node has got with one camera, so that a player can follow its pace.
# Its topic is the image's with /progress added, and is latched. There is one message for each frame that
# the node has finished, and one whenever it is activated or deactivated.

std_msgs/Header header  # the frame's own; empty in the other messages
string node             # the node's full name
bool is_active
string problem          # why the frame got no answer; empty if it got one
string[] inputs         # the topics that it reads, each as in image:=/cam/image_raw
