# A two-lane roundabout with two slip roads, after Raymobtime t002.
episodes: 50
step: 0.02
steps: 40

buildings:
  - {centre: [0, 58], size: [50, 16, 15], colour: [0.72, 0.62, 0.52]}
  - {centre: [62, 0], size: [16, 36, 20], colour: [0.66, 0.68, 0.72]}
  - {centre: [-62, 0], size: [16, 36, 12], colour: [0.78, 0.74, 0.64]}
lanes:
  - closed: true
    points: [[22, 0], [15.556, 15.556], [0, 22], [-15.556, 15.556], [-22, 0], [-15.556, -15.556], [0, -22],
             [15.556, -15.556]]
  - closed: true
    points: [[26, 0], [18.385, 18.385], [0, 26], [-18.385, 18.385], [-26, 0], [-18.385, -18.385], [0, -26],
             [18.385, -18.385]]
  - points: [[70, -50], [48, -29], [34, -15], [30.5, 0], [34, 15], [48, 29], [70, 50]]
  - points: [[-70, 50], [-48, 29], [-34, 15], [-30.5, 0], [-34, -15], [-48, -29], [-70, -50]]
area: {x: [-34, 34], y: [-28, 28], margin: 2}

base_stations:
  - {position: [0, -36, 10], yaw: 1.5707963}
traffic:
  receivers: 5
  mix: {car: 0.86, bus: 0.07, truck: 0.07}
  speed: [10, 16.66]
  gap: [15, 45]
  stops: 0.2
radio:
  carrier: 28.0e+9
  codebook: {kind: dft, beams: 64}
tracing: {rays: 6000}  # reflections matter little in the open
sensors:
  lidar: {mount: vehicle}
  gnss: {}
  heading: {}
  objects: {}
