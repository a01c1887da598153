# For wheeled_robot.launch.py. Copy it to add your own parameters, and pass it as params_file:=FILE.
/**/matcher:
  ros__parameters:
    # A map in memory. Give places_file to keep it.
    max_places: 2000
/**/odometry:
  ros__parameters:
    base_frame: "base_link"
    # Turn this off for a robot that drives on ramps.
    planar: true
