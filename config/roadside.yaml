# Sensors at the base station, shared by many vehicles. Each vehicle publishes gnss/fix and radio/powers in a
# namespace of its own, such as /cars/taxi7, and gets beam and beam_forecast there.
# Copy this file and put in your rig's values; docs/ros.md lists every parameter. Metres, seconds and radians.
/**:
  ros__parameters:
    model: general  # tracks any codebook at any site; a model trained on this rig also uses its sensors
    # memory_file: site.memory  # keeps what it learns of the site across restarts
    links: cars/*  # leave this out for one link in the node's own namespace
    # topics:  # only for roadside drivers that use other names
    #   camera/image: /zed/left/image_raw
    # codebook_file: beams.csv  # each beam's angle; without it, neighbours are by index
    site:
      # base_station: [33.420693, -111.929175]  # latitude, longitude; or publish base_station/fix
      # power_unit: linear  # unless radio/powers is in dB
      # array_yaw: 1.5708  # broadside, anticlockwise from east; `train` fits it if it is left out
      array_on_vehicle: false
      ground_z: -2.0  # the road, seen from the array
      grid:
        origin: [-40.0, -40.0, -1.5]
        step: [0.5, 0.5, 1.0]
        shape: [161, 161, 4]
      # mounts:  # by frame id, in the site frame: east-north-up from the array
      #   lidar: {parent: site, xyz: [0.0, 0.0, 0.3], rpy: [0.0, 0.0, 1.5708]}
      #   camera: {parent: site, xyz: [0.0, 0.0, 0.1], rpy: [0.0, 0.0, 1.5708]}
      #   radar: {parent: site, xyz: [0.0, 0.0, -0.1], rpy: [0.0, 0.0, 1.5708]}
