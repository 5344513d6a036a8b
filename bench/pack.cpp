// Times MPI_Pack and MPI_Unpack on the shapes that programs commonly send. It runs on one rank, under any MPI.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <random>
#include <vector>

namespace {

// The best of several batches, in nanoseconds per call.
template <class Call>
double time_of(Call call) {
  double best = 1e18;
  int calls = 1;
  for (int batches = 0; batches < 7;) {
    const double start = MPI_Wtime();
    for (int i = 0; i < calls; ++i) call();
    const double seconds = MPI_Wtime() - start;
    if (seconds < 1e-3) {
      calls *= 2;
      continue;
    }
    best = std::min(best, 1e9 * seconds / calls);
    ++batches;
  }
  return best;
}

void measure(const char* name, MPI_Datatype type, int count = 1) {
  MPI_Type_commit(&type);
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Aint span = 0;
  int size = 0;
  MPI_Type_get_extent(type, &lower, &extent);
  MPI_Type_get_true_extent(type, &lower, &span);
  MPI_Pack_size(count, type, MPI_COMM_SELF, &size);
  std::vector<char> data(lower + span + (count - 1) * extent, 1);
  std::vector<char> packed(size);
  const double pack = time_of([&] {
    int position = 0;
    MPI_Pack(data.data(), count, type, packed.data(), size, &position, MPI_COMM_SELF);
  });
  const double unpack = time_of([&] {
    int position = 0;
    MPI_Unpack(packed.data(), size, &position, data.data(), count, type, MPI_COMM_SELF);
  });
  std::printf("%-18s %8d %10.0f %10.0f\n", name, size, pack, unpack);
  MPI_Type_free(&type);
}

MPI_Datatype vector(int count, int length, int stride, MPI_Datatype element) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, length, stride, element, &type);
  return type;
}

// Of a grid of 64 cubed doubles with two layers of ghost cells.
MPI_Datatype face(int axis) {
  const std::array sizes{68, 68, 68};
  const std::array starts{2, 2, 2};
  std::array subsizes{64, 64, 64};
  subsizes[axis] = 2;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_subarray(3, sizes.data(), subsizes.data(), starts.data(), MPI_ORDER_C, MPI_DOUBLE, &type);
  return type;
}

// Takes the old type over.
MPI_Datatype resized(MPI_Datatype old, MPI_Aint extent) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(old, 0, extent, &type);
  MPI_Type_free(&old);
  return type;
}

// Three fields of a 64-byte particle.
MPI_Datatype particle() {
  const std::array lengths{3, 1, 1};
  const std::array<MPI_Aint, 3> displacements{0, 48, 60};
  const std::array<MPI_Datatype, 3> types{MPI_DOUBLE, MPI_INT, MPI_CHAR};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(3, lengths.data(), displacements.data(), types.data(), &type);
  return resized(type, 64);
}

// 4,096 blocks of doubles with random gaps.
MPI_Datatype index_list(int shortest, int longest) {
  std::minstd_rand random(1);
  std::vector<int> lengths;
  std::vector<int> displacements;
  for (int place = 0; lengths.size() < 4096; place += lengths.back() + 1 + static_cast<int>(random() % 6)) {
    lengths.push_back(shortest + static_cast<int>(random() % (longest - shortest + 1)));
    displacements.push_back(place);
  }
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_indexed(4096, lengths.data(), displacements.data(), MPI_DOUBLE, &type);
  return type;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  std::printf("%-18s %8s %10s %10s\n", "shape", "bytes", "pack ns", "unpack ns");
  measure("stride-8B-tiny", vector(8, 1, 4, MPI_DOUBLE));
  measure("stride-8B", vector(512, 1, 4, MPI_DOUBLE));
  measure("stride-8B-large", vector(131072, 1, 4, MPI_DOUBLE));
  measure("stride-4B", vector(4096, 1, 3, MPI_FLOAT));
  measure("stride-1B", vector(4096, 1, 3, MPI_CHAR));
  measure("stride-13B", vector(1024, 13, 29, MPI_CHAR));
  measure("stride-100B", vector(512, 25, 40, MPI_FLOAT));
  measure("face-x", face(2));
  measure("face-y", face(1));
  measure("face-z", face(0));
  measure("transpose", resized(vector(512, 1, 512, MPI_DOUBLE), sizeof(double)), 512);
  measure("particles", particle(), 2048);
  measure("indexed-8B", index_list(1, 1));
  measure("indexed-24B", index_list(3, 3));
  measure("indexed-uneven", index_list(1, 8));
  MPI_Finalize();
}
