# LIDAR and GNSS on the vehicle. Copy this file and put in your rig's values; docs/ros.md lists every parameter.
# Metres, seconds and radians. The site frame is east-north-up, with its origin at the base station's array.
/**:
  ros__parameters:
    model: general  # tracks any codebook at any site; a model trained on this rig also uses its sensors
    # memory_file: site.memory  # keeps what it learns of the site across restarts
    # topics:  # only for drivers that use other names
    #   lidar/points: /os1/points
    #   gnss/fix: /fix
    # codebook_file: beams.csv  # each beam's angle; without it, neighbours are by index
    site:
      # base_station: [33.420693, -111.929175]  # latitude, longitude; or publish base_station/fix
      # power_unit: linear  # unless radio/powers is in dB
      # array_yaw: 1.5708  # broadside, anticlockwise from east; `train` fits it if it is left out
      array_on_vehicle: false  # true if the array that you steer rides on the vehicle
      ground_z: -5.0  # the road, seen from the array
      grid:
        origin: [-60.0, -60.0, -4.5]
        step: [1.0, 1.0, 1.0]
        shape: [121, 121, 6]
      # mounts:  # by frame id; only for frames that are not on /tf_static
      #   lidar: {parent: vehicle, xyz: [0.0, 0.0, 1.9], rpy: [0.0, 0.0, 0.0]}
