# Copies the tree in `build` to `environment`, the part of a wheel that pip puts in an environment's own folder.
#
# A wheel cannot hold links. A program's other names become copies. A library's cannot, or a process might load two
# engines: those that the linker needs become linker scripts, and `baton run` stands in for the rest.
file(GLOB_RECURSE names RELATIVE ${build} ${build}/bin/* ${build}/include/* ${build}/lib/* ${build}/libexec/*)
foreach(name IN LISTS names)
  file(REAL_PATH ${build}/${name} original)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${environment}/${folder})
  if(NOT IS_SYMLINK ${build}/${name} OR folder STREQUAL bin)
    file(COPY_FILE ${original} ${environment}/${name})
  elseif(folder MATCHES "^lib(/nccl)?$")
    cmake_path(GET original FILENAME library)
    file(WRITE ${environment}/${name} "INPUT(${library})\n")
  endif()
endforeach()

# Where mpi4py looks, when a script runs without mpiexec. The loader takes it for the original, which has its soname.
file(COPY_FILE ${build}/lib/mpich/libmpi.so.12 ${environment}/lib/libmpi.so.12)
