executable(
  'lamellar-run',
  files('run/job.cpp', 'run/line_relay.cpp', 'run/main.cpp', 'run/placement.cpp'),
  dependencies: [core_dep, dependency('hwloc'), dependency('CLI11', include_type: 'system')],
  install: true,
)
