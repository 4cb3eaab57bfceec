names = [
  'bfs',
  'column_stats',
  'graph500',
  'hello',
  'histogram',
  'index_gather',
  'logistic_regression',
  'matrix_product',
  'random_permutation',
  'recursive',
  'sample_sort',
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
