# This directory stays off the include path, where the script `compare` would hide <compare>.
foreach name : ['kernels', 'start_stop']
  executable(
    name,
    name + '.cpp',
    # A short loop that happens to cross a cache line takes a third longer.
    cpp_args: '-falign-loops=32',
    dependencies: lamellar_dep,
    implicit_include_directories: false,
  )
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
