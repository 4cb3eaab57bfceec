foreach name : ['bfs', 'hello', 'histogram', 'index_gather', 'recursive', 'stencil', 'teams', 'triangle_count']
  executable(name, name + '.cpp', dependencies: lamellar_dep)
endforeach

if mpi.found()
  executable('with_mpi', 'with_mpi.cpp', dependencies: [lamellar_dep, mpi])
endif
