// Does one thing at the edges of MPI's lifetime, named by its argument. library_test.py checks what it prints.
#include <mpi.h>

#include <cstdio>
#include <string_view>

namespace {

int barriers = 0;
int sends = 0;

int on_finalize(MPI_Comm /*comm*/, int /*key*/, void* name, void* /*state*/) {
  int finalized = -1;
  MPI_Finalized(&finalized);
  int ranks = 0;
  const int one = 1;
  MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  std::printf("%s: finalized %d, %d ranks\n", static_cast<const char*>(name), finalized, ranks);
  return MPI_SUCCESS;
}

void call_at_finalize(const char* name) {
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, const_cast<char*>(name));
  MPI_Comm_free_keyval(&key);
}

}  // namespace

int MPI_Barrier(MPI_Comm comm) {
  ++barriers;
  return PMPI_Barrier(comm);
}

int MPI_Send(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  ++sends;
  return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int main(int argc, char** argv) {
  const std::string_view action = argv[1];
  int rank = 0;
  if (action == "early") MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  if (action == "callbacks") {
    call_at_finalize("first");
    call_at_finalize("second");
  } else if (action == "abort" && rank == 1) {
    std::printf("last words");
    MPI_Abort(MPI_COMM_WORLD, 42);
  } else if (action == "mistake" && rank == 1) {
    MPI_Send(&rank, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
  } else if (action == "large") {
    static char bytes[1 << 20];
    MPI_Sendrecv_replace(bytes, sizeof bytes, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();

  if (action == "late") MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (action == "profile") std::printf("%d barriers, %d sends\n", barriers, sends);
}
