# Whole passes of one car among others, seen by sensors at the array, after DeepSense 6G scenarios 31 to 34.
# Episodes take the layouts in turn: one round by day, the next by night. Each is a site with its own faults.
episodes: 16
step: 0.1
steps: null
lighting: [day, night]

traffic:
  mix: {car: 0.94, bus: 0.03, truck: 0.03}
  speed: [4, 10]
  gap: [25, 70]
  stops: 0.3
  stop_time: [0.5, 2]
  linked_car: any
  look_alikes: 0.3
radio:
  carrier: 60.0e+9
  codebook: {kind: sector, beams: 64, elements: 16, span: 1.5707963}
  phase_error: 0.3
  yaw_error: 0.04
  spacing_error: 0.04
  beam_error: 0.15
tracing: {rays: 6000, scatter: 0.2}
weather: {blinded: 0.15}
sensors:
  lidar: {rows: 32, columns: 512, elevation: [-0.35, 0.1], yaw_error: 0.035, tilt_error: 0.01}
  camera: {yaw_error: 0.035, tilt_error: 0.02, light_change: 0.7}
  radar: {yaw_error: 0.035, tilt_error: 0.02}
  gnss: {lag: [0, 2]}
  heading: {}
  objects: {}

layouts:
  street:  # two lanes in front of shops; the array looks north
    base_stations: [{position: [0, 0, 3], yaw: 1.5707963}]
    area: {x: [-18, 18], y: [11, 19], sector: 1.5707963}
    lanes:
      - points: [[-70, 13], [70, 13]]
      - points: [[70, 16.5], [-70, 16.5]]
    buildings:
      - {centre: [-24, 31], size: [22, 12, 9], colour: [0.75, 0.55, 0.42]}
      - {centre: [0, 32], size: [20, 12, 14], colour: [0.8, 0.78, 0.7]}
      - {centre: [26, 30], size: [24, 12, 7], colour: [0.55, 0.62, 0.7]}
  avenue:  # four lanes; the array looks east
    origin: [45.01, 10.0, 100.0]
    base_stations: [{position: [0, 0, 4], yaw: 0}]
    area: {x: [11, 26], y: [-25, 25], sector: 1.5707963}
    traffic: {gap: [40, 110]}
    lanes:
      - points: [[13, 80], [13, -80]]
      - points: [[16.5, 80], [16.5, -80]]
      - points: [[20.5, -80], [20.5, 80]]
      - points: [[24, -80], [24, 80]]
    buildings:
      - {centre: [42, -20], size: [14, 34, 22], material: glass, colour: [0.45, 0.6, 0.68]}
      - {centre: [40, 22], size: [12, 30, 12], colour: [0.82, 0.8, 0.76]}
  bend:  # a road that curves round the array, which looks south
    origin: [45.0, 10.01, 100.0]
    base_stations: [{position: [0, 0, 3.5], yaw: -1.5707963}]
    area: {x: [-18, 18], y: [-23, -11], sector: 1.5707963}
    lanes:
      - points: [[62, 16], [36, -2], [18, -12.5], [0, -17], [-18, -12.5], [-36, -2], [-62, 16]]
      - points: [[-64, 13], [-37.9, -5], [-19.5, -15.7], [0, -20.5], [19.5, -15.7], [37.9, -5], [64, 13]]
    buildings:
      - {centre: [-24, -32], size: [18, 10, 8], yaw: -0.45, colour: [0.7, 0.45, 0.35]}
      - {centre: [6, -40], size: [16, 10, 6], colour: [0.85, 0.82, 0.6]}
      - {centre: [32, -28], size: [14, 10, 11], yaw: 0.5, colour: [0.6, 0.6, 0.62]}
  oblique:  # the array looks west, at a slant to the road
    origin: [45.01, 10.01, 100.0]
    base_stations: [{position: [0, 0, 3.2], yaw: 2.9}]
    area: {x: [-18, -10], y: [-11, 28], sector: 1.5707963}
    lanes:
      - points: [[-12, -65], [-12, 80]]
      - points: [[-15.5, 80], [-15.5, -65]]
    buildings:
      - {centre: [-29, -8], size: [12, 24, 16], colour: [0.62, 0.58, 0.66]}
      - {centre: [-31, 24], size: [14, 26, 10], colour: [0.78, 0.68, 0.5]}
      - {centre: [-28, 56], size: [12, 24, 20], colour: [0.7, 0.72, 0.7]}
