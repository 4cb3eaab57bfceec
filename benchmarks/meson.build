# This directory stays off the include path, where the script `compare` would hide <compare>.
foreach name : ['kernels', 'start_stop']
  executable(name, name + '.cpp', dependencies: lamellar_dep, implicit_include_directories: false)
endforeach

if mpi.found()
  executable(
    'yardstick',
    'yardstick.cpp',
    cpp_args: cpp.get_supported_arguments('-march=native'),
    dependencies: mpi,
    implicit_include_directories: false,
  )
endif
