# Needs: pip install "hint-adaptive[petab]"
# Run `hint-adaptive init problem.yaml`, then `hint-adaptive run study.toml`. The measurements are made up.
format_version: 1
parameter_file: parameters.tsv
problems:
  - sbml_files: [model.xml]
    condition_files: [conditions.tsv]
    observable_files: [observables.tsv]
    measurement_files: [measurements.tsv]
