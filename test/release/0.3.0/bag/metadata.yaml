rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 200000000
  files:
  - duration:
      nanoseconds: 200000000
    message_count: 9
    path: tracks_bag.db3
    starting_time:
      nanoseconds_since_epoch: 1000000000
  message_count: 9
  relative_file_paths:
  - tracks_bag.db3
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000
  storage_identifier: sqlite3
  topics_with_message_count:
  - message_count: 3
    topic_metadata:
      name: /tracks
      offered_qos_profiles: ''
      serialization_format: cdr
      type: featmatch_ros/msg/Tracks
      type_description_hash: RIHS01_27327e984e0436edae6f1c384eb31bf0f3ea9d8dea82af71eb710fce6cc41a51
  - message_count: 3
    topic_metadata:
      name: /features
      offered_qos_profiles: ''
      serialization_format: cdr
      type: featmatch_ros/msg/Features
      type_description_hash: RIHS01_0cc99a32624a3a417cc3aeceed37ee414c5c36b2045b402979ac74ffac51c81a
  - message_count: 3
    topic_metadata:
      name: /matches
      offered_qos_profiles: ''
      serialization_format: cdr
      type: featmatch_ros/msg/Matches
      type_description_hash: RIHS01_58d0ce2377c34d2a7cacd0c61964bd9a700d879e0ab7ccb18a9dff239b9911f9
  version: 8
