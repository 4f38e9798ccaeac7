# A four-lane street between tall buildings, after Raymobtime t001. A half turn maps it onto itself, so
# that one model serves both base stations.
episodes: 50
step: 0.02
steps: 40

buildings:
  - {centre: [-52, 20], size: [70, 16, 24], colour: [0.72, 0.62, 0.52]}
  - {centre: [8, 20], size: [50, 16, 32], colour: [0.66, 0.68, 0.72]}
  - {centre: [63, 20], size: [60, 16, 18], colour: [0.78, 0.74, 0.64]}
  - {centre: [52, -20], size: [70, 16, 24], colour: [0.72, 0.62, 0.52]}
  - {centre: [-8, -20], size: [50, 16, 32], colour: [0.66, 0.68, 0.72]}
  - {centre: [-63, -20], size: [60, 16, 18], colour: [0.78, 0.74, 0.64]}
lanes:  # buses and trucks mostly keep to the middle
  - {points: [[-70, -5.25], [70, -5.25]]}
  - {points: [[-70, -1.75], [70, -1.75]], mix: {car: 0.15, bus: 0.45, truck: 0.4}}
  - {points: [[70, 1.75], [-70, 1.75]], mix: {car: 0.15, bus: 0.45, truck: 0.4}}
  - {points: [[70, 5.25], [-70, 5.25]]}
area: {x: [-22, 22], y: [-7, 7], margin: 6}

base_stations:
  - {position: [0, -10, 5.5], yaw: 1.5707963}
  - {position: [0, 10, 5.5], yaw: -1.5707963}
traffic:
  receivers: 2
  mix: {car: 0.96, bus: 0.02, truck: 0.02}
  speed: [8, 16]
  gap: [6, 24]
radio:
  carrier: 28.0e+9
  codebook: {kind: dft, beams: 64}
sensors:
  lidar: {mount: vehicle}
  gnss: {}
  heading: {}
  objects: {}
