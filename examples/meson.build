names = [
  'bfs',
  'column_stats',
  'conjugate_gradient',
  'graph500',
  'hello',
  'histogram',
  'index_gather',
  'kmer_count',
  'logistic_regression',
  'matrix_product',
  'pagerank',
  'random_permutation',
  'recursive',
  'sample_sort',
  'shortest_paths',
  'stencil',
  'teams',
  'triangle_count',
  'word_count',
]
foreach name : names
  executable(name, name + '.cpp', dependencies: lamellar_dep)
endforeach

if mpi.found()
  executable('with_mpi', 'with_mpi.cpp', dependencies: [lamellar_dep, mpi])
endif
