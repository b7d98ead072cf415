# Fault detection. Every row gets t2, spe and alarm, and so do the rows of `scalekpca transform`.
input:
  example: swiss_roll      # or  path: normal_operation.csv
  rows: 3000
model:
  n_components: 0.95
monitor:
  false_alarm_rate: 0.01
  # calibration: more_normal_operation.csv
output:
  dir: ../results/monitor
