// Joins a job and prints what it was told, as one line of JSON.
#include <fmt/core.h>
#include <sys/stat.h>

#include "bootstrap/job.hpp"

int main() {
  try {
    const baton::bootstrap::Job job = baton::bootstrap::join();
    struct stat segment {};
    fstat(job.segment.get(), &segment);
    fmt::print(R"({{"rank": {}, "size": {}, "application": {}, "node": {}, "cores": {}, "id": {}, "segment": {}}})"
               "\n",
               job.rank, job.size, job.application, job.node_of(job.rank), job.cores, job.id, segment.st_ino);
    baton::bootstrap::leave();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
