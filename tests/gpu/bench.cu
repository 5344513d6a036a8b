// Times device messages between two ranks on one GPU, and what a program would do by hand instead. It also
// builds against other libraries. Prints "name microseconds" lines, each a median, and fails
// if any data arrives wrong.
//
//   gpu_bench [GROUP...]     latency, device, host, face, overlap, sizes, allreduce, stream; all by default
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

namespace {

constexpr int kMebi = 1 << 20;
constexpr int kLargest = 64 * kMebi;
constexpr int kWarmUps = 3;
int rank = 0;

void require(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "gpu_bench: rank %d: %s\n", rank, what.c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
}
void check(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }
void copy(void* to, const void* from, std::size_t size) {
  check(cudaMemcpy(to, from, size, cudaMemcpyDefault));
  check(cudaStreamSynchronize(nullptr));
}

void send(const void* data, int count, MPI_Datatype type = MPI_BYTE) {
  MPI_Send(data, count, type, 1 - rank, 0, MPI_COMM_WORLD);
}
void receive(void* data, int count, MPI_Datatype type = MPI_BYTE) {
  MPI_Recv(data, count, type, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void print(const std::string& name, std::vector<double> seconds, int printer = 0) {
  std::sort(seconds.begin(), seconds.end());
  if (rank == printer) std::printf("%s %.2f\n", name.c_str(), 1e6 * seconds[seconds.size() / 2]);
  std::fflush(stdout);
}

std::vector<double> repeat(int times, const std::function<void()>& once) {
  std::vector<double> seconds;
  MPI_Barrier(MPI_COMM_WORLD);
  for (int index = -kWarmUps; index < times; ++index) {
    const double start = MPI_Wtime();
    once();
    if (index >= 0) seconds.push_back(MPI_Wtime() - start);
  }
  return seconds;
}

std::vector<unsigned char> noise;  // the same on both ranks
unsigned char* device = nullptr;
unsigned char* other_device = nullptr;
unsigned char* pinned = nullptr;
unsigned char* pageable = nullptr;

// Rank 0's buffer gets fresh data and rank 1's other data. After `work`, every byte that `moves` must be rank 0's.
void verified(const std::string& name, unsigned char* buffer, int size, const std::function<void()>& work,
              bool (*moves)(int) = nullptr) {
  static int shift = 0;
  shift = (shift + 2) % 256;
  copy(buffer, &noise[shift + rank], size);
  work();
  std::vector<unsigned char> result(size);
  copy(result.data(), buffer, size);
  bool right = true;
  for (int at = 0; at < size; ++at)
    right &= result[at] == noise[at + shift + (moves == nullptr || moves(at) ? 0 : rank)];
  require(right, name + " gave wrong data");
}

struct Route {
  std::function<void()> send;
  std::function<void()> receive;
};

Route direct(unsigned char* buffer, int size) {
  return {[=] { send(buffer, size); }, [=] { receive(buffer, size); }};
}

Route by_hand(unsigned char* buffer, unsigned char* stage, int size) {
  return {[=] {
            check(cudaMemcpy(stage, buffer, size, cudaMemcpyDeviceToHost));
            send(stage, size);
          },
          [=] {
            receive(stage, size);
            copy(buffer, stage, size);
          }};
}

// Half of a round trip.
void echo(const std::string& name, unsigned char* buffer, int size, const Route& route, bool (*moves)(int) = nullptr) {
  const auto trip = [&] {
    rank == 0 ? route.send() : route.receive();
    rank == 0 ? route.receive() : route.send();
  };
  std::vector<double> seconds;
  verified(
      name, buffer, size, [&] { seconds = repeat(size <= kMebi ? 200 : 25, trip); }, moves);
  for (double& each : seconds) each /= 2;
  print(name, seconds);
}

// From rank 0 to rank 1, which answers with an empty message.
void one_way(const std::string& name, unsigned char* buffer, int size, const Route& route) {
  const auto trip = [&] {
    rank == 0 ? route.send() : route.receive();
    rank == 0 ? receive(nullptr, 0) : send(nullptr, 0);
  };
  verified(name, buffer, size, [&] { print(name, repeat(25, trip)); });
}

void latency() {
  echo("latency", device, 8, direct(device, 8));
  echo("latency_by_hand", device, 8, by_hand(device, pinned, 8));
}

void device_to_device() {
  print("cuda_memcpy", repeat(25, [] {
          if (rank == 0) copy(other_device, device, kLargest);
        }));
  echo("device", device, kLargest, direct(device, kLargest));
  echo("device_by_hand", device, kLargest, by_hand(device, pinned, kLargest));
}

// Hand staging goes through the same sort of host memory as the other rank uses.
void host_and_device() {
  constexpr int kSize = 16 * kMebi;
  for (unsigned char* host : {pinned, pageable}) {
    for (const int device_rank : {0, 1}) {
      const std::string name =
          std::string(device_rank == 0 ? "to_" : "from_") + (host == pinned ? "pinned" : "pageable");
      unsigned char* buffer = rank == device_rank ? device : host;
      one_way(name, buffer, kSize, direct(buffer, kSize));
      one_way(name + "_by_hand", buffer, kSize,
              rank == device_rank ? by_hand(device, host, kSize) : direct(host, kSize));
    }
  }
}

// The face of a 256 x 256 x 128 block of doubles across its rows: 65,536 single elements.
void face() {
  static constexpr int kRows = 256 * 256;
  static constexpr int kPitch = 128 * sizeof(double);
  static constexpr int kWidth = sizeof(double);
  const auto in_face = [](int at) { return at % kPitch < kWidth; };
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(kRows, kWidth, kPitch, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  echo("face", device, kLargest, {[=] { send(device, 1, type); }, [=] { receive(device, 1, type); }}, in_face);
  const auto send_by_hand = [] {
    check(cudaMemcpy2D(pinned, kWidth, device, kPitch, kWidth, kRows, cudaMemcpyDeviceToHost));
    send(pinned, kRows * kWidth);
  };
  const auto receive_by_hand = [] {
    receive(pinned, kRows * kWidth);
    check(cudaMemcpy2D(device, kPitch, pinned, kWidth, kWidth, kRows, cudaMemcpyHostToDevice));
    check(cudaStreamSynchronize(nullptr));
  };
  echo("face_by_hand", device, kLargest, {send_by_hand, receive_by_hand}, in_face);
  MPI_Type_free(&type);
}

// Time inside MPI when the receive is posted first and both ranks then compute; the sender computes for longer.
void overlap() {
  for (const double compute : {0.0, 300e-6}) {
    const std::string name = compute == 0 ? "overlap_none" : "overlap_exposed";
    std::vector<double> inside;
    const auto once = [&] {
      MPI_Request request = MPI_REQUEST_NULL;
      if (rank == 0) receive(nullptr, 0);
      const double start = MPI_Wtime();
      if (rank == 0) MPI_Isend(device, kLargest, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
      if (rank == 1) MPI_Irecv(device, kLargest, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
      const double posted = MPI_Wtime();
      if (rank == 1) send(nullptr, 0);
      double resumed = MPI_Wtime();
      while (resumed - posted < compute * (2 - rank)) resumed = MPI_Wtime();
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      inside.push_back(MPI_Wtime() - resumed + posted - start);
      MPI_Barrier(MPI_COMM_WORLD);
    };
    verified(name, device, kLargest, [&] { repeat(50, once); });
    print(name, inside, 1);
    print(name + "_sender", inside);
  }
}

void sizes() {
  for (const int size : {1, 255, 4096, 32'768, 65'536, 131'072, kMebi, 16 * kMebi}) {
    echo("size_" + std::to_string(size), device, size, direct(device, size));
  }
  unsigned char* pooled = nullptr;
  check(cudaMallocAsync(&pooled, 16 * kMebi, nullptr));
  echo("pool_memory", pooled, 16 * kMebi, direct(pooled, 16 * kMebi));
  check(cudaFree(pooled));
}

void allreduce() {
  for (const int size : {8, kMebi, kLargest}) {
    const int count = size / sizeof(float);
    std::vector<float> numbers(count, 1.0F + rank);
    copy(device, numbers.data(), size);
    const auto by_library = [=] { MPI_Allreduce(device, other_device, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); };
    const auto staged = [=] {
      copy(pinned, device, size);
      MPI_Allreduce(MPI_IN_PLACE, pinned, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      copy(other_device, pinned, size);
    };
    print("allreduce_" + std::to_string(size), repeat(15, by_library));
    copy(numbers.data(), other_device, size);
    require(std::count(numbers.begin(), numbers.end(), 3.0F) == count, "allreduce gave wrong data");
    print("allreduce_" + std::to_string(size) + "_by_hand", repeat(15, staged));
  }
}

#ifdef MPIX_STREAM_NULL
__global__ void increment(unsigned* counter) { ++*counter; }

// Each rank adds one and passes the counter back, with all of it queued at once. The kernel's first launch makes the
// driver load it while the stream is waiting for a message.
void on_stream() {
  constexpr int kTrips = 100;
  cudaStream_t cuda_stream = nullptr;
  check(cudaStreamCreate(&cuda_stream));
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "type", "cudaStream_t");
  MPIX_Info_set_hex(info, "value", &cuda_stream, sizeof cuda_stream);
  MPIX_Stream stream = MPIX_STREAM_NULL;
  MPIX_Stream_create(info, &stream);
  MPI_Info_free(&info);
  MPI_Comm comm = MPI_COMM_NULL;
  MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);

  unsigned count = 0;
  copy(device, &count, sizeof count);
  std::vector<double> seconds = repeat(1, [&] {
    for (int trip = 0; trip < kTrips; ++trip) {
      if (rank == 0) MPIX_Send_enqueue(device, 1, MPI_UNSIGNED, 1, 0, comm);
      MPIX_Recv_enqueue(device, 1, MPI_UNSIGNED, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
      increment<<<1, 1, 0, cuda_stream>>>(reinterpret_cast<unsigned*>(device));
      if (rank == 1) MPIX_Send_enqueue(device, 1, MPI_UNSIGNED, 0, 0, comm);
    }
    check(cudaStreamSynchronize(cuda_stream));
  });
  copy(&count, device, sizeof count);
  require(count == 2 * kTrips * (kWarmUps + 1) - rank, "calls on a stream gave wrong data");
  print("stream_hop", {seconds[0] / kTrips / 2});
  MPI_Comm_free(&comm);
  MPIX_Stream_free(&stream);
}
#else
void on_stream() {}
#endif

}  // namespace

int main(int argc, char** argv) {
  const cudaError_t opened = cudaFree(nullptr);  // some libraries look for a context in MPI_Init
  MPI_Init(&argc, &argv);
  check(opened);
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(ranks == 2, "this needs two ranks");

  noise.resize(kLargest + 256);
  unsigned state = 1;
  for (unsigned char& byte : noise) byte = (state = state * 1664525 + 1013904223) >> 24;
  std::vector<unsigned char> heap(kLargest);
  pageable = heap.data();
  check(cudaMalloc(&device, kLargest));
  check(cudaMalloc(&other_device, kLargest));
  check(cudaMallocHost(&pinned, kLargest));

  const std::vector<std::string> chosen(argv + 1, argv + argc);
  const std::pair<const char*, void (*)()> groups[] = {{"latency", latency},      {"device", device_to_device},
                                                       {"host", host_and_device}, {"face", face},
                                                       {"overlap", overlap},      {"sizes", sizes},
                                                       {"allreduce", allreduce},  {"stream", on_stream}};
  for (const auto& [name, run] : groups) {
    if (chosen.empty() || std::count(chosen.begin(), chosen.end(), name) != 0) run();
  }
  MPI_Finalize();
}
