# A classifier for the column that input.label names, with its held-out accuracy in the report.
input:
  example: digits
model:
  standardize: false
fisher:
output:
  dir: ../results/fisher
