cli11 = dependency('CLI11', include_type: 'system')

launcher = executable(
  'lamellar-run',
  files(
    'run/job.cpp',
    'run/launchers.cpp',
    'run/line_relay.cpp',
    'run/main.cpp',
    'run/own_lines.cpp',
    'run/pe_service.cpp',
    'run/peer_link.cpp',
    'run/placement.cpp',
    'run/signals.cpp',
    'run/verdict.cpp',
  ),
  dependencies: [core_dep, cli11, dependency('hwloc')],
  install: true,
)

meson.override_find_program('lamellar-run', launcher)

# It uses the shared library, and so finds the plug-ins as a program would.
info = executable(
  'lamellar-info',
  'info.cpp',
  include_directories: private_include,
  cpp_args: fmt_args,
  dependencies: [lamellar_dep, fmt, cli11, json],
  install: true,
  install_rpath: '$ORIGIN' / way_up['bindir'] / get_option('libdir'),
)

check = executable(
  'lamellar-check',
  files('check/examine.cpp', 'check/main.cpp', 'check/report.cpp'),
  include_directories: private_include,
  cpp_args: fmt_args,
  dependencies: [lamellar_dep, fmt, cli11, json],
  override_options: ['optimization=1'],
  install: true,
  install_rpath: '$ORIGIN' / way_up['bindir'] / get_option('libdir'),
)
