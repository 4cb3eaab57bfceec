features = configuration_data()
foreach name, found : {
  'UCX': ucx.found(),
  'LIBFABRIC': libfabric.found(),
  'VERBS': verbs.found(),
  'PMIX': pmix.found(),
  'PMI2': pmi2.found(),
}
  features.set(name, found.to_string())
endforeach
configure_file(input: 'features.hpp.in', output: 'features.hpp', configuration: features)
