cpp.has_header('doctest/doctest.h', required: true)
rapidcheck = cpp.find_library('rapidcheck', has_headers: 'rapidcheck.h')

doctest_runner = static_library('doctest-runner', 'harness/doctest.cpp')

simulator = static_library(
  'simulator',
  files('simulator/job.cpp', 'simulator/network.cpp'),
  dependencies: core_dep,
)

unit = executable(
  'unit',
  files(
    'fuzz/checkpoint.cpp',
    'fuzz/kvs_parser.cpp',
    'fuzz/npy_header.cpp',
    'fuzz/tables.cpp',
    'unit/address_book.cpp',
    'unit/allowance.cpp',
    'unit/backoff.cpp',
    'unit/batch.cpp',
    'unit/bins.cpp',
    'unit/brake.cpp',
    'unit/buffer_pool.cpp',
    'unit/census.cpp',
    'unit/collective_numbers.cpp',
    'unit/combining_cache.cpp',
    'unit/combining_lamella.cpp',
    'unit/command_queue.cpp',
    'unit/cpu_shares.cpp',
    'unit/credit.cpp',
    'unit/fastbox.cpp',
    'unit/grid.cpp',
    'unit/heap.cpp',
    'unit/interfaces.cpp',
    'unit/joined.cpp',
    'unit/kvs.cpp',
    'unit/kvs_parser.cpp',
    'unit/layout.cpp',
    'unit/liveness_link.cpp',
    'unit/main.cpp',
    'unit/manifest.cpp',
    'unit/merge.cpp',
    'unit/misuse.cpp',
    'unit/networks.cpp',
    'unit/npy_header.cpp',
    'unit/open_budget.cpp',
    'unit/page_collapser.cpp',
    'unit/pages.cpp',
    'unit/plan.cpp',
    'unit/pmi_bootstrap.cpp',
    'unit/ring.cpp',
    'unit/scale.cpp',
    'unit/settings.cpp',
    'unit/simd_partitioner.cpp',
    'unit/sized.cpp',
    'unit/spin_time.cpp',
    'unit/splitter.cpp',
    'unit/task_deque.cpp',
    'unit/task_queue.cpp',
  ),
  cpp_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
  link_with: [doctest_runner, simulator],
  dependencies: [core_dep, boost_context, json, rapidcheck],
  override_options: ['optimization=1', 'unity=on'],
)

spmd_sources = files(
  'harness/spmd_main.cpp',
  'spmd/arrays.cpp',
  'spmd/collective_errors.cpp',
  'spmd/collectives.cpp',
  'spmd/combined_batches.cpp',
  'spmd/completion.cpp',
  'spmd/darcs.cpp',
  'spmd/floods.cpp',
  'spmd/flow_control.cpp',
  'spmd/groups.cpp',
  'spmd/large_exchanges.cpp',
  'spmd/lines.cpp',
  'spmd/lock_scopes.cpp',
  'spmd/locks.cpp',
  'spmd/map_updates.cpp',
  'spmd/messages.cpp',
  'spmd/promises.cpp',
  'spmd/regions.cpp',
  'spmd/rw_darcs.cpp',
  'spmd/sparse_matrices.cpp',
  'spmd/stripes.cpp',
  'spmd/tasks.cpp',
  'spmd/teams.cpp',
)
# A sanitized build keeps to those, and reaches the other features through the chaos program.
if get_option('b_sanitize') == 'none'
  spmd_sources += files(
    'spmd/aliasing.cpp',
    'spmd/array_model.cpp',
    'spmd/array_operations.cpp',
    'spmd/array_visits.cpp',
    'spmd/checkpoints.cpp',
    'spmd/every_collective.cpp',
    'spmd/floating_point.cpp',
    'spmd/hash_maps.cpp',
    'spmd/iterators.cpp',
    'spmd/matrices.cpp',
    'spmd/parameter_servers.cpp',
    'spmd/paths.cpp',
    'spmd/sets_and_bags.cpp',
    'spmd/sorts.cpp',
    'spmd/travel.cpp',
  )
endif

# Sees what a user sees: the public headers and the shared library.
spmd = executable(
  'spmd',
  spmd_sources,
  include_directories: private_include,
  link_with: doctest_runner,
  dependencies: [lamellar_dep, highway],
  override_options: ['optimization=1', 'unity=on'],
)

scenarios = executable(
  'scenarios',
  files(
    'harness/scenario_main.cpp',
    'scenarios/barriers.cpp',
    'scenarios/budgets.cpp',
    'scenarios/checkpoints.cpp',
    'scenarios/checks.cpp',
    'scenarios/containers.cpp',
    'scenarios/deaths.cpp',
    'scenarios/direct_copies.cpp',
    'scenarios/fabrics.cpp',
    'scenarios/failures.cpp',
    'scenarios/huge.cpp',
    'scenarios/life_cycle.cpp',
    'scenarios/limits.cpp',
    'scenarios/main_thread.cpp',
    'scenarios/npy.cpp',
    'scenarios/objects.cpp',
    'scenarios/process.cpp',
    'scenarios/progress.cpp',
    'scenarios/recursion.cpp',
    'scenarios/reports.cpp',
    'scenarios/routing.cpp',
    'scenarios/settings.cpp',
    'scenarios/stored_files.cpp',
    'scenarios/text_files.cpp',
  ),
  include_directories: private_include,
  dependencies: lamellar_dep,
  override_options: ['optimization=1', 'unity=on'],
)

chaos = executable('chaos-mix', 'chaos/mix.cpp', include_directories: private_include, dependencies: lamellar_dep, override_options: ['optimization=1'])
iterate = executable('chaos-iterate', 'chaos/iterate.cpp', dependencies: lamellar_dep, override_options: ['optimization=1'])

simulated_clock = ['-Wl,--wrap=_ZNSt6chrono3_V212steady_clock3nowEv,--wrap=sched_yield']
simulate = executable(
  'simulate',
  files('simulator/main.cpp', 'simulator/protocols.cpp'),
  link_with: simulator,
  link_args: simulated_clock,
  dependencies: core_dep,
  override_options: ['optimization=1'],
)

if get_option('b_sanitize') != 'none'
  planted = executable(
    'planted',
    files('harness/scenario_main.cpp', 'scenarios/fibers.cpp', 'scenarios/planted.cpp'),
    include_directories: private_include,
    dependencies: lamellar_dep,
  )
  alias_target('sanitized', spmd, chaos, iterate, simulate, planted, launcher, info)
endif

conformance = executable(
  'conformance',
  'conformance/lamella.cpp',
  cpp_args: '-DPLUGIN_DIR="@0@"'.format(meson.project_build_root()),
  link_with: doctest_runner,
  dependencies: core_dep,
  override_options: ['optimization=1'],
)

alias_target('core-suites', unit, spmd, scenarios, chaos, conformance, launcher, info)

# The next two replace some of the library's objects, which a unity build has joined to others.
replacing = get_option('unity') != 'off' ? ['-Wl,--allow-multiple-definition'] : []

with_bugs = []
foreach source : ['collectives/collectives', 'collectives/quiescence', 'objects/object_lock', 'objects/registry']
  with_bugs += custom_target(
    input: f'../lib/@source@.cpp',
    output: 'planted-@PLAINNAME@',
    command: [find_program('python3'), files('simulator/plant.py'), '@INPUT@', '@OUTPUT@'],
  )
endforeach
executable(
  'simulate-planted',
  with_bugs,
  objects: simulate.extract_all_objects(recursive: false),
  link_with: simulator,
  link_args: simulated_clock + replacing,
  dependencies: core_dep,
  override_options: ['optimization=0', 'unity=on'],
)

# The optimiser sees all that lies between a wait and the switch together with the code that waits.
fiber_scenarios = files('harness/scenario_main.cpp', 'scenarios/fibers.cpp')
lto = get_option('b_sanitize') == 'none' and cpp.has_link_argument('-flto=auto') ? ['-flto=auto'] : []
executable(
  'fibers-lto',
  fiber_scenarios + fiber_sources + waiting_sources,
  cpp_args: core_args + lto,
  link_args: lto + replacing,
  dependencies: [core_dep, boost_context],
  override_options: ['optimization=2'],
)

newer_boost = get_option('newer_boost')
if newer_boost != ''
  executable(
    'fibers-newer-boost',
    fiber_scenarios + fiber_sources,
    cpp_args: ['-isystem', newer_boost / 'include'],
    link_args: [newer_boost / 'lib/libboost_context.so'],
    build_rpath: newer_boost / 'lib',
    dependencies: core_dep,
  )
endif

# One source, built as several modules whose handlers have the same names.
foreach name, tag : {'first': 1, 'second': 2, 'plugin': 3, 'twin': 4}
  shared_module(
    name,
    'modules/module.cpp',
    cpp_args: '-DMODULE_TAG=@0@'.format(tag),
    link_args: name in ['plugin', 'twin'] ? ['-Wl,--build-id=0x0123456789abcdef'] : [],
    dependencies: lamellar_dep.partial_dependency(includes: true, links: true),
    override_options: ['optimization=1'],
  )
endforeach
executable(
  'modules-host',
  files('harness/scenario_main.cpp', 'modules/host.cpp'),
  include_directories: private_include,
  dependencies: [lamellar_dep, dl],
  override_options: ['optimization=1'],
)

openmp = dependency('openmp', required: false)
if openmp.found()
  executable('with-openmp', 'modules/openmp.cpp', dependencies: [lamellar_dep, openmp], override_options: ['optimization=0'])
endif

executable(
  'fused',
  'modules/fused.cpp',
  cpp_args: cpp.get_supported_arguments('-march=native', '-mtune=generic', '-ffp-contract=fast'),
  dependencies: lamellar_dep,
  override_options: ['optimization=2'],
)

shared_module('deaf', 'modules/deaf.cpp', dependencies: dl)
shared_module('tardy', 'modules/tardy.cpp')
shared_module('unbound', 'modules/unbound.cpp')
shared_module('slow_core', 'modules/slow_core.cpp')
shared_module('slow_disk', 'modules/slow_disk.cpp')
shared_module('mortal', 'modules/mortal.cpp', include_directories: private_include, dependencies: dl)

if ucx.found()
  foreach name : ['brittle', 'counting', 'unflushed']
    shared_module(name, f'modules/@name@.cpp', dependencies: [dl, ucx.partial_dependency(compile_args: true)])
  endforeach
endif
if libfabric.found()
  shared_module('impostor', 'modules/impostor.cpp', dependencies: [dl, libfabric.partial_dependency(compile_args: true)])
endif
shared_module('pinning', 'modules/pinning.cpp', dependencies: dl)
if ucx.found() and libfabric.found()
  shared_module(
    'unregistrable',
    'modules/unregistrable.cpp',
    dependencies: [dl, ucx.partial_dependency(compile_args: true), libfabric.partial_dependency(compile_args: true)],
  )
endif

test(
  'all',
  find_program('python3'),
  args: [files('run.py'), '--build', meson.project_build_root()],
  timeout: 0,
  verbose: true,
)
