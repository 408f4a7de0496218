# Checks the example manifests. kubernetes-validate brings the schemas with it.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytest=9
  - pip
  - pip:
      - kubernetes-validate==1.37.0
