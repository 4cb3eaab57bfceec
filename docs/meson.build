doxygen = find_program('doxygen', required: false)
if doxygen.found() and not meson.is_subproject()
  paths = {'source': meson.project_source_root(), 'output': meson.project_build_root(), 'version': meson.project_version()}
  run_target('docs', command: [doxygen, configure_file(input: 'Doxyfile.in', output: 'Doxyfile', configuration: paths)])
endif
