project(
  'lamellar',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'pkgconfig.relocatable=true'],
)

cpp = meson.get_compiler('cpp')
if cpp.get_id() == 'gcc'
  # It takes the sources that a unity build includes for headers.
  add_project_arguments('-Wno-subobject-linkage', language: 'cpp')
endif
if cpp.get_id() == 'clang'
  add_project_arguments('-Wthread-safety', language: 'cpp')
endif
if get_option('checks')
  add_project_arguments('-DLAMELLAR_CHECKS', language: 'cpp')
endif
threads = dependency('threads')
fmt = dependency('fmt')
cpp.has_header('cereal/cereal.hpp', required: true)
boost_context = dependency('boost', modules: ['context'], version: '>=1.74', include_type: 'system')
dl = dependency('dl')
json = dependency('nlohmann_json', include_type: 'system')
highway = dependency('libhwy', version: '>=1.0.3', include_type: 'system')
vqsort = dependency('libhwy-contrib', include_type: 'system')
checksums = [dependency('zlib'), dependency('libdeflate')]
libarchive = dependency('libarchive', version: '>=3.4', include_type: 'system')
ucx = dependency('ucx', version: '>=1.13', include_type: 'system', required: get_option('ucx'))
libfabric = dependency('libfabric', version: '>=1.9', include_type: 'system', required: get_option('libfabric'))
verbs = dependency('libibverbs', version: '>=1.11', include_type: 'system', required: get_option('verbs'))
pmix = dependency('pmix', include_type: 'system', required: get_option('pmix'))
pmi2 = cpp.find_library('pmi2', has_headers: 'slurm/pmi2.h', required: get_option('pmi2'))

# For an example and the benchmarks' baseline. Both use MPI's C interface alone.
mpi = dependency('ompi-c', 'mpich', include_type: 'system', required: get_option('mpi'))
if mpi.found()
  mpi = declare_dependency(dependencies: mpi, compile_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'])
endif

public_include = include_directories('include')
private_include = include_directories('.')

# Handlers are named across processes by the build id of the module that holds them.
build_id = ['-Wl,--build-id']

# With these a frame of any size meets the guard page of a task's stack.
stack_probes = cpp.get_supported_arguments('-fstack-clash-protection')

subdir('lib')
# A false alarm inside fmt::join.
fmt_args = cpp.get_id() == 'gcc' and fmt.version().version_compare('<10') ? ['-Wno-stringop-overflow'] : []
core_args = ['-DLAMELLAR_VERSION="@0@"'.format(meson.project_version())] + fmt_args
core_args += cpp.get_supported_arguments('-fno-semantic-interposition', '-fno-plt')

# Apart, so that choosing them changes no other source's flags and rebuilds little.
pmi_clients = []
if pmi_sources.length() != 0
  pmi_clients = static_library(
    'lamellar-pmi',
    pmi_sources,
    include_directories: [public_include, private_include],
    cpp_args: core_args,
    dependencies: [fmt, pmix, pmi2],
    gnu_symbol_visibility: 'inlineshidden',
    pic: true,
  )
endif

# Never in a unity build. Highway includes its source again for each instruction set, and a test
# replaces the fibers, which must then not have been inlined anywhere.
apart = static_library(
  'lamellar-apart',
  simd_sources + fiber_sources,
  include_directories: [public_include, private_include],
  cpp_args: core_args,
  dependencies: [fmt, boost_context, highway.partial_dependency(compile_args: true, includes: true)],  # only Highway's headers
  override_options: ['unity=off'],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

# The library with its internals in reach, for the tools and the tests of single layers.
core = static_library(
  'lamellar-core',
  core_sources,
  include_directories: [public_include, private_include],
  cpp_args: core_args,
  link_whole: [pmi_clients, apart],
  dependencies: [threads, fmt, json, checksums, libarchive, boost_context, dl, pmix.partial_dependency(link_args: true), pmi2],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
core_dep = declare_dependency(
  link_with: core,
  include_directories: [public_include, private_include],
  dependencies: [threads, fmt],
  link_args: build_id,
)

exports = files('packaging/exports.map')
only_ours = '-Wl,--version-script=' + meson.current_source_dir() / 'packaging/exports.map'

# The library looks for its plug-ins beside itself.
plugin_settings = {
  'include_directories': [public_include, private_include],
  'cpp_args': core_args,
  'link_args': [only_ours] + (get_option('b_sanitize') == 'none' ? ['-Wl,--no-undefined'] : []),
  'link_depends': exports,
  'gnu_symbol_visibility': 'inlineshidden',
  'install': true,
}
sort_plugin = shared_module('lamellar-sort', vqsort_sources, dependencies: [vqsort, highway], kwargs: plugin_settings)

library = shared_library(
  'lamellar',
  link_whole: core,
  link_args: build_id + ['-Wl,-Bsymbolic-functions', only_ours],
  link_depends: [exports, sort_plugin],
  version: meson.project_version(),
  install: true,
)
lamellar_dep = declare_dependency(
  link_with: library,
  include_directories: public_include,
  compile_args: stack_probes,
  dependencies: threads,
  link_args: build_id,
)
meson.override_dependency('lamellar', lamellar_dep)

networks = {
  'ucx': [ucx, files('backends/ucx/am_puts.cpp', 'backends/ucx/devices.cpp', 'backends/ucx/lanes.cpp', 'backends/ucx/ucx_lamella.cpp')],
  'libfabric': [
    libfabric,
    files(
      'backends/libfabric/endpoint.cpp',
      'backends/libfabric/fabric_lamella.cpp',
      'backends/libfabric/provider.cpp',
    ),
  ],
  'verbs': [verbs, files('backends/verbs/verbs_atomics.cpp')],
}
plugins = []
foreach name, parts : networks
  if parts[0].found()
    plugins += shared_module('lamellar-' + name, parts[1], dependencies: [parts[0], fmt], kwargs: plugin_settings)
  endif
endforeach

subdir('packaging')
subdir('tools')
if get_option('examples') and not meson.is_subproject()
  subdir('examples')
endif
if get_option('benchmarks') and not meson.is_subproject()
  subdir('benchmarks')
endif
if get_option('tests')
  subdir('tests')
endif
subdir('docs')
