# This directory stays off the include path, where the script `compare` would hide <compare>.
settings = {'include_directories': private_include, 'implicit_include_directories': false}
# A short loop that happens to cross a cache line takes a third longer.
aligned = '-falign-loops=32'

abseil = dependency('absl_flat_hash_map', include_type: 'system', required: false)

programs = [launcher] + plugins
programs += executable(
  'kernels',
  files('containers.cpp', 'kernels.cpp', 'locks.cpp', 'maps.cpp', 'messaging.cpp', 'scaling.cpp', 'sorts.cpp', 'sparse.cpp', 'tasks.cpp'),
  # Abseil's assertions are off, as they would be for its users.
  cpp_args: [aligned] + (abseil.found() ? ['-DWITH_ABSEIL', '-DNDEBUG'] : []),
  dependencies: [lamellar_dep, abseil],
  kwargs: settings,
)
foreach name : ['checkpoints', 'instructions', 'random_posts', 'read_file', 'start_stop']
  programs += executable(name, name + '.cpp', dependencies: lamellar_dep, kwargs: settings)
endforeach

if mpi.found()
  native = cpp.get_supported_arguments('-march=native')
  programs += executable('yardstick', 'yardstick.cpp', cpp_args: native, dependencies: [mpi, vqsort, highway], kwargs: settings)
endif

if mpi.found() and ucx.found()
  programs += executable('bare_ucx', 'bare_ucx.cpp', '../backends/library_defaults.cpp', dependencies: [mpi, ucx, dl], kwargs: settings)
endif

petsc = dependency('PETSc', include_type: 'system', required: false)
if mpi.found() and petsc.found()
  programs += executable('petsc', 'petsc.cpp', dependencies: [mpi, petsc], kwargs: settings)
endif

tbb = dependency('tbb', include_type: 'system', required: false)
if tbb.found()
  programs += executable('tbb', 'tbb.cpp', cpp_args: aligned, dependencies: tbb, kwargs: settings)
endif

alias_target('benchmark-programs', programs)
