foreach name : ['hello', 'histogram', 'index_gather', 'triangle_count']
  executable(name, name + '.cpp', dependencies: lamellar_dep)
endforeach
