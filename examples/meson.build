foreach name : ['bfs', 'hello', 'histogram', 'index_gather', 'random_permutation', 'recursive', 'sample_sort', 'stencil', 'teams', 'triangle_count']
  executable(name, name + '.cpp', dependencies: lamellar_dep)
endforeach

if mpi.found()
  executable('with_mpi', 'with_mpi.cpp', dependencies: [lamellar_dep, mpi])
endif
