// Process topologies. Ranks are never reordered: consecutive ones already share a node.
#include <algorithm>

#include "api/mpi/arguments.hpp"
#include "communicator/construction.hpp"
#include "communicator/topology.hpp"

namespace baton::mpi {
namespace {

using communicator::Axis;
using communicator::Cartesian;
using communicator::DistributedGraph;
using communicator::Graph;
using Ints = std::span<const int>;

template <class Kind>
const Kind* find_topology(const Comm& comm) {
  return dynamic_cast<const Kind*>(comm.topology.get());
}

template <class Kind>
const Kind& require_topology(const Comm& comm, const char* kind_name) {
  const Kind* topology = find_topology<Kind>(comm);
  if (topology == nullptr) reject(MPI_ERR_TOPOLOGY, "comm has no {} topology", kind_name);
  return *topology;
}

const Cartesian& cartesian_of(const Comm& comm) { return require_topology<Cartesian>(comm, "Cartesian"); }
const Graph& graph_of(const Comm& comm) { return require_topology<Graph>(comm, "graph"); }
const DistributedGraph& distributed_graph_of(const Comm& comm) {
  return require_topology<DistributedGraph>(comm, "distributed graph");
}

void require_one_group(const Comm& comm) {
  if (comm.inter()) reject(MPI_ERR_COMM, "an intercommunicator cannot have a topology");
}

void check_ranks(Ints ranks, int size, const char* name) {
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] < 0 || ranks[i] >= size) {
      reject(MPI_ERR_RANK, "{}[{}] is {}, but must be from 0 to {}", name, i, ranks[i], size - 1);
    }
  }
}

void check_none_negative(Ints values, int error_class, const char* name) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 0) reject(error_class, "{}[{}] is {}, but must not be negative", name, i, values[i]);
  }
}

int check_member(int rank, const Comm& comm) {
  if (!is_remote_rank(rank, comm)) reject_rank(MPI_ERR_RANK, rank, comm, "rank");
  return rank;
}

void copy_what_fits(Ints from, std::span<int> to) {
  std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
}

// `topology_for(rank)` is not called where this rank joins no communicator.
MPI_Comm split_with(Comm& parent, int color, const collective::Name& call, auto topology_for) {
  std::optional<communicator::Communicator> part = communicator::split(parent, color, 0, call);
  if (!part) return MPI_COMM_NULL;
  const os::Ref<const os::Counted> topology = topology_for(part->rank());
  MPI_Comm handle = publish(std::move(part), parent);
  handles<Comm>.find(handle)->topology = topology;
  return handle;
}

// ---- Grids

int grid_size(const Comm& comm, Ints dims) {
  require_one_group(comm);
  check_none_negative(dims, MPI_ERR_DIMS, "dims");
  long size = 1;
  for (const int length : dims) {
    size *= length;
    if (size > comm.size()) reject(MPI_ERR_ARG, "dims describe more than the communicator's {} ranks", comm.size());
  }
  return static_cast<int>(size);
}

void cart_create(Comm& comm, int /*ndims*/, Ints dims, Ints periods, bool /*reorder*/, MPI_Comm& result) {
  result = MPI_COMM_NULL;
  const int size = grid_size(comm, dims);
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < dims.size(); ++i) axes.push_back({dims[i], periods[i] != 0});
  result = split_with(comm, comm.rank() < size ? 0 : -1, "MPI_Cart_create",
                      [&](int rank) { return os::make_ref<Cartesian>(axes, rank); });
}

void cart_map(const Comm& comm, int /*ndims*/, Ints dims, Ints /*periods*/, int& rank) {
  rank = comm.rank() < grid_size(comm, dims) ? comm.rank() : MPI_UNDEFINED;
}

void cart_sub(Comm& comm, const int* remain_dims, MPI_Comm& result) {
  const Cartesian& grid = cartesian_of(comm);
  const Ints remains = check_array(remain_dims, std::ssize(grid.axes()), "remain_dims");
  const std::vector<int> coordinates = grid.coordinates_of(comm.rank());
  std::vector<Axis> kept;
  int color = 0;
  for (std::size_t i = 0; i < remains.size(); ++i) {
    if (remains[i] != 0) {
      kept.push_back(grid.axes()[i]);
    } else {
      color = color * grid.axes()[i].length + coordinates[i];
    }
  }
  result = split_with(comm, color, "MPI_Cart_sub", [&](int rank) { return os::make_ref<Cartesian>(kept, rank); });
}

void cartdim_get(const Comm& comm, int& ndims) { ndims = static_cast<int>(cartesian_of(comm).axes().size()); }

void cart_coords(const Comm& comm, int rank, int maxdims, std::span<int> coords) {
  const Cartesian& grid = cartesian_of(comm);
  if (maxdims < std::ssize(grid.axes())) {
    reject(MPI_ERR_ARG, "maxdims is {}, but the grid has {} dimensions", maxdims, grid.axes().size());
  }
  copy_what_fits(grid.coordinates_of(check_member(rank, comm)), coords);
}

void cart_get(const Comm& comm, int maxdims, std::span<int> dims, std::span<int> periods, std::span<int> coords) {
  cart_coords(comm, comm.rank(), maxdims, coords);
  const std::span<const Axis> axes = cartesian_of(comm).axes();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    dims[i] = axes[i].length;
    periods[i] = static_cast<int>(axes[i].periodic);
  }
}

void cart_rank(const Comm& comm, const int* coords, int& result) {
  const Cartesian& grid = cartesian_of(comm);
  check_array(coords, std::ssize(grid.axes()), "coords");
  int rank = 0;
  for (int axis = 0; axis < std::ssize(grid.axes()); ++axis) {
    const int length = grid.axes()[axis].length;
    const std::optional<int> coordinate = grid.wrap(axis, coords[axis]);
    if (!coordinate) {
      reject(MPI_ERR_ARG, "coords[{}] is {}, but that dimension has length {} and is not periodic", axis, coords[axis],
             length);
    }
    rank = rank * length + *coordinate;
  }
  result = rank;
}

void cart_shift(const Comm& comm, int direction, int disp, int& source, int& destination) {
  const Cartesian& grid = cartesian_of(comm);
  if (direction < 0 || direction >= std::ssize(grid.axes())) {
    reject(MPI_ERR_ARG, "direction is {}, but the grid has {} dimensions", direction, grid.axes().size());
  }
  const auto shifted = [&](long distance) {
    const int rank = grid.shifted(direction, distance);
    return rank == communicator::kNoRank ? MPI_PROC_NULL : rank;
  };
  source = shifted(-long{disp});
  destination = shifted(disp);
}

void dims_create(int nnodes, int /*ndims*/, std::span<int> dims) {
  if (nnodes == 0) reject(MPI_ERR_ARG, "nnodes is 0, but must be positive");
  check_none_negative(dims, MPI_ERR_DIMS, "dims");
  int rest = nnodes;
  for (const int length : dims) {
    if (length != 0 && rest % length != 0) {
      reject(MPI_ERR_DIMS, "nnodes is {}, which is not a multiple of the dims that are set", nnodes);
    }
    rest /= std::max(length, 1);
  }
  const auto unset = static_cast<int>(std::count(dims.begin(), dims.end(), 0));
  if (unset == 0 && rest != 1) reject(MPI_ERR_DIMS, "nnodes is {}, but dims make {}", nnodes, nnodes / rest);
  if (unset == 0) return;
  const std::vector<int> factors = communicator::balanced_factors(rest, unset);
  auto next = factors.begin();
  for (int& length : dims) {
    if (length == 0) length = *next++;
  }
}

// ---- Graphs

Ints check_graph(const Comm& comm, Ints index, const int* edges) {
  require_one_group(comm);
  const auto nodes = static_cast<int>(index.size());
  if (nodes > comm.size()) reject(MPI_ERR_ARG, "nnodes is {}, but the communicator has {} ranks", nodes, comm.size());
  int end = 0;
  for (int i = 0; i < nodes; end = index[i++]) {
    if (index[i] < end) reject(MPI_ERR_ARG, "index[{}] is {}, but must be at least {}", i, index[i], end);
  }
  const Ints all = check_array(edges, end, "edges");
  check_ranks(all, nodes, "edges");
  return all;
}

void graph_create(Comm& comm, int nnodes, Ints index, const int* edges, bool /*reorder*/, MPI_Comm& result) {
  const Ints all = check_graph(comm, index, edges);
  result = split_with(comm, comm.rank() < nnodes ? 0 : -1, "MPI_Graph_create",
                      [&](int rank) { return os::make_ref<Graph>(index, all, rank); });
}

void graph_map(const Comm& comm, int nnodes, Ints index, const int* edges, int& rank) {
  check_graph(comm, index, edges);
  rank = comm.rank() < nnodes ? comm.rank() : MPI_UNDEFINED;
}

void graphdims_get(const Comm& comm, int& nnodes, int& nedges) {
  nnodes = static_cast<int>(graph_of(comm).ends().size());
  nedges = static_cast<int>(graph_of(comm).edges().size());
}

void graph_get(const Comm& comm, int /*maxindex*/, int /*maxedges*/, std::span<int> index, std::span<int> edges) {
  copy_what_fits(graph_of(comm).ends(), index);
  copy_what_fits(graph_of(comm).edges(), edges);
}

void graph_neighbors_count(const Comm& comm, int rank, int& count) {
  count = static_cast<int>(graph_of(comm).neighbours_of(check_member(rank, comm)).size());
}

void graph_neighbors(const Comm& comm, int rank, int /*maxneighbors*/, std::span<int> neighbors) {
  copy_what_fits(graph_of(comm).neighbours_of(check_member(rank, comm)), neighbors);
}

// ---- Distributed graphs

std::vector<int> weights_from(const int* weights, std::size_t count, const char* name) {
  if (weights == MPI_UNWEIGHTED || count == 0) return std::vector<int>(count, 1);
  if (weights == MPI_WEIGHTS_EMPTY) reject(MPI_ERR_ARG, "{} is MPI_WEIGHTS_EMPTY, but there are {} edges", name, count);
  const Ints given(check_pointer(weights, name), count);
  check_none_negative(given, MPI_ERR_ARG, name);
  return {given.begin(), given.end()};
}

void dist_graph_create_adjacent(Comm& comm, int /*indegree*/, Ints sources, const int* sourceweights, int /*outdegree*/,
                                Ints destinations, const int* destweights, const Info* info, bool /*reorder*/,
                                MPI_Comm& result) {
  require_one_group(comm);
  const auto ends = [&](Ints ranks, const char* ranks_name, const int* weights, const char* weights_name) {
    check_ranks(ranks, comm.size(), ranks_name);
    return DistributedGraph::Ends{{ranks.begin(), ranks.end()}, weights_from(weights, ranks.size(), weights_name)};
  };
  auto graph = os::make_ref<DistributedGraph>(ends(sources, "sources", sourceweights, "sourceweights"),
                                              ends(destinations, "destinations", destweights, "destweights"),
                                              sourceweights != MPI_UNWEIGHTED || destweights != MPI_UNWEIGHTED);
  result = split_with(comm, 0, "MPI_Dist_graph_create_adjacent", [&](int) { return graph; });
  comm_set_info(*handles<Comm>.find(result), info);
}

void dist_graph_create(Comm& comm, int /*n*/, Ints sources, Ints degrees, const int* destinations, const int* weights,
                       const Info* info, bool /*reorder*/, MPI_Comm& result) {
  require_one_group(comm);
  check_ranks(sources, comm.size(), "sources");
  check_none_negative(degrees, MPI_ERR_ARG, "degrees");
  MPI_Count count = 0;
  for (const int degree : degrees) count += degree;
  check_ranks(check_array(destinations, count, "destinations"), comm.size(), "destinations");
  const std::vector<int> each_weight = weights_from(weights, count, "weights");

  std::vector<communicator::Edge> edges;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    for (int j = 0; j < degrees[i]; ++j)
      edges.push_back({sources[i], destinations[edges.size()], each_weight[edges.size()]});
  }
  constexpr collective::Name kCall = "MPI_Dist_graph_create";
  auto graph = DistributedGraph::assemble(comm.team(), edges, weights != MPI_UNWEIGHTED, kCall);
  result = split_with(comm, 0, kCall, [&](int) { return graph; });
  comm_set_info(*handles<Comm>.find(result), info);
}

void dist_graph_neighbors_count(const Comm& comm, int& indegree, int& outdegree, int& weighted) {
  const DistributedGraph& graph = distributed_graph_of(comm);
  indegree = static_cast<int>(graph.sources().ranks.size());
  outdegree = static_cast<int>(graph.destinations().ranks.size());
  weighted = static_cast<int>(graph.weighted());
}

void dist_graph_neighbors(const Comm& comm, int /*maxindegree*/, std::span<int> sources, int* sourceweights,
                          int /*maxoutdegree*/, std::span<int> destinations, int* destweights) {
  const DistributedGraph& graph = distributed_graph_of(comm);
  const auto give = [&](const DistributedGraph::Ends& ends, std::span<int> ranks, int* weights, const char* name) {
    copy_what_fits(ends.ranks, ranks);
    if (!graph.weighted() || weights == MPI_UNWEIGHTED || weights == MPI_WEIGHTS_EMPTY || ends.ranks.empty()) return;
    copy_what_fits(ends.weights, check_array(weights, std::ssize(ranks), name));
  };
  give(graph.sources(), sources, sourceweights, "sourceweights");
  give(graph.destinations(), destinations, destweights, "destweights");
}

void topo_test(const Comm& comm, int& kind) {
  kind = find_topology<Cartesian>(comm) != nullptr          ? MPI_CART
         : find_topology<Graph>(comm) != nullptr            ? MPI_GRAPH
         : find_topology<DistributedGraph>(comm) != nullptr ? MPI_DIST_GRAPH
                                                            : MPI_UNDEFINED;
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/topologies.inc"
