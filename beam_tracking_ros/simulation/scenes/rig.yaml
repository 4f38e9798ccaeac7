# An example of a testbed's first recording: one car circles a yard in one unbroken drive, each sensor keeps
# its own time, and the radio numbers its 36 beams in no order. Copy it to describe your own site.
episodes: 1
step: 0.1
steps: 1200

buildings:
  - {centre: [-16, 48], size: [26, 12, 9], colour: [0.75, 0.55, 0.42]}
  - {centre: [20, 46], size: [20, 12, 14]}
lanes:
  - closed: true
    points: [[0, 14], [12, 15], [19, 23], [12, 31], [0, 32], [-12, 31], [-19, 23], [-12, 15]]
area: {x: [-21, 21], y: [12, 34]}

base_stations:
  - {position: [0, 0, 5], yaw: 1.5707963}
traffic:
  mix: {car: 0.7, truck: 0.3}
  speed: [5, 11]
  gap: [18, 30]
radio:
  rate: 37
  jitter: 0.2
  carrier: 28.0e+9
  codebook:
    kind: listed
    beams: 36
    elements: 24
    angles: [
      0.7069, 0.3403, -0.3927, -0.6545, 0.6021, 0.4974, -0.4974, 0.288, -0.1833,
      -0.288, 0.5498, 0.2356, 0.8639, -0.1309, -0.9163, 0.0785, 0.6545, -0.5498,
      0.1833, 0.9163, -0.2356, -0.8116, 0.8116, -0.6021, -0.0785, -0.8639, 0.0262,
      -0.3403, 0.7592, -0.0262, 0.4451, -0.7069, -0.7592, 0.3927, -0.4451, 0.1309]
tracing: {rays: 6000}
sensors:
  lidar: {mount: vehicle, rate: 10}
  gnss: {rate: 5}
