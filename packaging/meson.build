# Every path in what is installed is relative, so that the prefix can be moved.
install_subdir('../include/lamellar', install_dir: get_option('includedir'))
import('pkgconfig').generate(
  name: 'lamellar',
  description: 'A PGAS active-message runtime for C++20',
  libraries: ['-L${libdir}', '-llamellar', '-pthread', '-Wl,-rpath,${libdir}'] + build_id,
  extra_cflags: ['-pthread'] + stack_probes,
)

# The way from each of these directories back to the prefix.
way_up = {}
foreach directory : ['bindir', 'libdir']
  way = '.'
  foreach part : get_option(directory).split('/')
    way = way / '..'
  endforeach
  way_up += {directory: way}
endforeach

foreach name : ['lamellarConfig.cmake', 'lamellarConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'version': meson.project_version(),
      'up': way_up['libdir'],
      'includedir': get_option('includedir'),
      'bindir': get_option('bindir'),
      'compile_options': ';'.join(stack_probes),
      'link_options': ';'.join(build_id),
    },
    install_dir: get_option('libdir') / 'cmake/lamellar',
  )
endforeach
