baton_add_folders(mpi fortran cpp clique nccl torch)
