// Heat flow in a cube, with a 7-point stencil on the GPU and a halo exchange before every step.
//
//   baton run -n 2 stencil [EDGE [STEPS]]
//
// It runs twice. The GPU-aware exchange passes device pointers and subarray types to MPI. The hand-staged one is what
// a program does without that: pack, copy to the host, send, copy back, unpack. Both must match a serial run exactly.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

using Triple = std::array<int, 3>;  // slowest axis first

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "stencil: %s\n", cudaGetErrorString(error));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// A part of an array whose edges are `whole`.
struct Box {
  Triple whole;
  Triple start;
  Triple edges;

  [[nodiscard]] constexpr long cells() const { return long{edges[0]} * edges[1] * edges[2]; }
  [[nodiscard]] constexpr Triple point(long cell) const {
    return {start[0] + int(cell / edges[2] / edges[1]), start[1] + int(cell / edges[2] % edges[1]),
            start[2] + int(cell % edges[2])};
  }
  [[nodiscard]] constexpr long index(Triple point) const {
    return (long{point[0]} * whole[1] + point[1]) * whole[2] + point[2];
  }
  [[nodiscard]] constexpr long padded_cells() const { return long{whole[0]} * whole[1] * whole[2]; }
};

// The cells inside one layer of halo.
Box interior(Triple edges) { return {{edges[0] + 2, edges[1] + 2, edges[2] + 2}, {1, 1, 1}, edges}; }

// Only additions and a division, so that the processor and the GPU round alike.
constexpr double mean_around(const double* field, long at, const Box& box) {
  const long row = box.whole[2];
  const long plane = row * box.whole[1];
  return (field[at] + field[at - 1] + field[at + 1] + field[at - row] + field[at + row] + field[at - plane] +
          field[at + plane]) /
         7;
}

// The halo around the whole cube stays at 0.
std::vector<double> initial_field(const Box& box, Triple origin) {
  std::vector<double> field(box.padded_cells());
  for (long cell = 0; cell < box.cells(); ++cell) {
    const Triple point = box.point(cell);
    field[box.index(point)] =
        ((origin[0] + point[0]) * 31 + (origin[1] + point[1]) * 17 + (origin[2] + point[2]) * 7) % 101;
  }
  return field;
}

std::vector<double> solve_serially(const Box& cube, int steps) {
  std::vector<double> field = initial_field(cube, {});
  std::vector<double> next = field;
  for (int step = 0; step < steps; ++step, field.swap(next)) {
    for (long first = 0; first < cube.cells(); first += cube.edges[2]) {
      const long row = cube.index(cube.point(first));
      for (long at = row; at < row + cube.edges[2]; ++at) next[at] = mean_around(field.data(), at, cube);
    }
  }
  return field;
}

constexpr int kThreads = 256;
unsigned blocks_for(const Box& box) { return (box.cells() + kThreads - 1) / kThreads; }
__device__ long my_cell() { return long{blockIdx.x} * blockDim.x + threadIdx.x; }

__global__ void relax(double* next, const double* field, Box box) {
  if (my_cell() >= box.cells()) return;
  const long at = box.index(box.point(my_cell()));
  next[at] = mean_around(field, at, box);
}
__global__ void pack(double* packed, const double* field, Box box) {
  if (my_cell() < box.cells()) packed[my_cell()] = field[box.index(box.point(my_cell()))];
}
__global__ void unpack(double* field, const double* packed, Box box) {
  if (my_cell() < box.cells()) field[box.index(box.point(my_cell()))] = packed[my_cell()];
}

// One layer of cells that is sent or received.
struct Layer {
  Layer(const Box& inside, int axis, int position) : box(inside) {
    box.start[axis] = position;
    box.edges[axis] = 1;
    MPI_Type_create_subarray(3, box.whole.data(), box.edges.data(), box.start.data(), MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    check(cudaMalloc(&packed, bytes()));
    check(cudaMallocHost(&on_host, bytes()));
  }
  [[nodiscard]] std::size_t bytes() const { return box.cells() * sizeof(double); }

  Box box;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  double* packed = nullptr;  // these two serve hand staging only, and last as long as the program
  double* on_host = nullptr;
};

struct Face {
  int neighbour;
  Layer edge;
  Layer halo;
};

void exchange_on_device(double* field, const std::vector<Face>& faces, MPI_Comm grid) {
  std::vector<MPI_Request> requests;
  requests.reserve(2 * faces.size());
  for (const Face& face : faces) MPI_Irecv(field, 1, face.halo.type, face.neighbour, 0, grid, &requests.emplace_back());
  for (const Face& face : faces) MPI_Isend(field, 1, face.edge.type, face.neighbour, 0, grid, &requests.emplace_back());
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
}

void exchange_by_hand(double* field, const std::vector<Face>& faces, MPI_Comm grid) {
  std::vector<MPI_Request> requests;
  requests.reserve(2 * faces.size());
  for (const auto& [neighbour, edge, halo] : faces) {
    MPI_Irecv(halo.on_host, halo.box.cells(), MPI_DOUBLE, neighbour, 0, grid, &requests.emplace_back());
    pack<<<blocks_for(edge.box), kThreads>>>(edge.packed, field, edge.box);
    check(cudaMemcpy(edge.on_host, edge.packed, edge.bytes(), cudaMemcpyDeviceToHost));
    MPI_Isend(edge.on_host, edge.box.cells(), MPI_DOUBLE, neighbour, 0, grid, &requests.emplace_back());
  }
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  for (const auto& [neighbour, edge, halo] : faces) {
    check(cudaMemcpyAsync(halo.packed, halo.on_host, halo.bytes(), cudaMemcpyHostToDevice));
    unpack<<<blocks_for(halo.box), kThreads>>>(field, halo.packed, halo.box);
  }
  check(cudaDeviceSynchronize());
}

// This rank's share of the cube.
struct Part {
  explicit Part(int edge) {
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    Triple counts{};
    Triple periodic{};
    Triple place{};
    MPI_Dims_create(ranks, 3, counts.data());
    MPI_Cart_create(MPI_COMM_WORLD, 3, counts.data(), periodic.data(), 0, &grid);
    MPI_Cart_get(grid, 3, counts.data(), periodic.data(), place.data());
    Triple edges{};
    for (int axis = 0; axis < 3; ++axis) {
      origin[axis] = edge * place[axis] / counts[axis];
      edges[axis] = edge * (place[axis] + 1) / counts[axis] - origin[axis];
    }
    box = interior(edges);
    for (int axis = 0; axis < 3; ++axis) {
      int below = MPI_PROC_NULL;
      int above = MPI_PROC_NULL;
      MPI_Cart_shift(grid, axis, 1, &below, &above);
      if (below != MPI_PROC_NULL) faces.push_back({below, {box, axis, 1}, {box, axis, 0}});
      if (above != MPI_PROC_NULL) faces.push_back({above, {box, axis, edges[axis]}, {box, axis, edges[axis] + 1}});
    }
  }

  MPI_Comm grid = MPI_COMM_NULL;
  Triple origin{};
  Box box{};
  std::vector<Face> faces;
};

// Returns the field, and the time of each exchange at the slowest rank.
template <class Exchange>
std::vector<double> solve(const Part& part, Exchange exchange, std::vector<double>& seconds) {
  std::vector<double> host = initial_field(part.box, part.origin);
  const std::size_t bytes = host.size() * sizeof(double);
  std::array<double*, 2> fields{};
  for (double*& field : fields) {
    check(cudaMalloc(&field, bytes));
    check(cudaMemcpy(field, host.data(), bytes, cudaMemcpyHostToDevice));
  }
  for (double& taken : seconds) {
    check(cudaDeviceSynchronize());  // MPI does not wait for kernels
    MPI_Barrier(part.grid);          // only so that the timing leaves out the other ranks' kernels
    const double start = MPI_Wtime();
    exchange(fields[0], part.faces, part.grid);
    taken = MPI_Wtime() - start;
    MPI_Barrier(part.grid);
    relax<<<blocks_for(part.box), kThreads>>>(fields[1], fields[0], part.box);
    std::swap(fields[0], fields[1]);
  }
  check(cudaMemcpy(host.data(), fields[0], bytes, cudaMemcpyDeviceToHost));
  for (double* field : fields) check(cudaFree(field));
  MPI_Allreduce(MPI_IN_PLACE, seconds.data(), seconds.size(), MPI_DOUBLE, MPI_MAX, part.grid);
  return host;
}

long count_wrong(const Part& part, const std::vector<double>& field, const Box& cube,
                 const std::vector<double>& serial) {
  long wrong = 0;
  for (long cell = 0; cell < part.box.cells(); ++cell) {
    const Triple point = part.box.point(cell);
    const Triple global = {part.origin[0] + point[0], part.origin[1] + point[1], part.origin[2] + point[2]};
    if (field[part.box.index(point)] != serial[cube.index(global)]) ++wrong;
  }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, part.grid);
  return wrong;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int edge = argc > 1 ? std::atoi(argv[1]) : 256;
  const int steps = argc > 2 ? std::atoi(argv[2]) : 30;
  if (edge < ranks || edge > 1024 || steps < 1) {
    if (rank == 0) std::fputs("usage: stencil [EDGE [STEPS]], with EDGE from the number of ranks to 1024\n", stderr);
    MPI_Finalize();
    return 2;
  }
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(rank % gpus));

  const Part part(edge);
  const Box cube = interior({edge, edge, edge});
  const std::vector<double> serial = solve_serially(cube, steps);
  long all_wrong = 0;
  for (const auto exchange : {exchange_on_device, exchange_by_hand}) {
    std::vector<double> seconds(steps);
    const long wrong = count_wrong(part, solve(part, exchange, seconds), cube, serial);
    std::sort(seconds.begin(), seconds.end());
    if (rank == 0) {
      std::printf("%s %.1f us per exchange, %ld wrong cells\n",
                  exchange == exchange_by_hand ? "hand-staged" : "gpu-aware", 1e6 * seconds[steps / 2], wrong);
    }
    all_wrong += wrong;
  }
  MPI_Finalize();
  return all_wrong == 0 ? 0 : 1;
}
