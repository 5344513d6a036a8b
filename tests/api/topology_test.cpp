#include <algorithm>
#include <vector>

#include "api/forms.hpp"

namespace baton::test {
namespace {

using Ints = std::vector<int>;

int after(int distance) { return (rank() + distance + size()) % size(); }

int kind_of(MPI_Comm comm) {
  int kind = 0;
  MPI_Topo_test(comm, &kind);
  return kind;
}

Ints dims_for(int nodes, Ints dims) {
  MPI_Dims_create(nodes, static_cast<int>(dims.size()), dims.data());
  return dims;
}

TEST(Topology, DimsAreAsCloseAsPossible) {
  EXPECT_EQ(dims_for(6, {0, 0}), Ints({3, 2}));
  EXPECT_EQ(dims_for(6, {0, 3, 0}), Ints({2, 3, 1}));
  EXPECT_EQ(dims_for(72, {0, 0}), Ints({9, 8}));           // dealing out the primes gives 12 by 6
  EXPECT_EQ(dims_for(5040, Ints(3)), Ints({21, 16, 15}));  // 20, 18, 14 are as far apart
  EXPECT_EQ(dims_for(98784, Ints(5)), Ints({14, 14, 9, 8, 7}));
  EXPECT_EQ(dims_for(12, Ints(5)), Ints({3, 2, 2, 1, 1}));
  EXPECT_EQ(dims_for(2147483647, {0, 0}), Ints({2147483647, 1}));
  EXPECT_EQ(dims_for(1, {}), Ints());
  for (int nodes = 1; nodes < 400; ++nodes) {
    int least = nodes;
    for (int a = 1; a <= nodes; ++a) {
      for (int b = 1; nodes % a == 0 && b <= a; ++b) {
        if (nodes / a % b == 0 && nodes / a / b <= b) least = std::min(least, a - nodes / a / b);
      }
    }
    const Ints dims = dims_for(nodes, Ints(3));
    EXPECT_TRUE(dims[0] * dims[1] * dims[2] == nodes && dims[0] - dims[2] == least) << nodes;
  }
  return_errors();
  Ints dims{0, 3};
  EXPECT_TRUE(is_error(MPI_Dims_create(7, 2, dims.data()), MPI_ERR_DIMS, "nnodes is 7"));
}

TEST(Topology, Grids) {
  if (size() == 1) GTEST_SKIP();
  return_errors();
  const Ints dims{size() / 2, 2};
  const Ints periods{1, 0};
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 2, dims.data(), periods.data(), 1, &grid);
  ASSERT_EQ(grid == MPI_COMM_NULL, rank() >= 2 * dims[0]);
  if (grid == MPI_COMM_NULL) return;
  EXPECT_EQ(kind_of(grid), MPI_CART);

  Ints got(6);
  MPI_Cart_get(grid, 2, got.data(), &got[2], &got[4]);
  EXPECT_EQ(got, Ints({dims[0], 2, 1, 0, rank() / 2, rank() % 2}));
  int source = 0;
  int destination = 0;
  MPI_Cart_shift(grid, 1, 1, &source, &destination);
  EXPECT_EQ(Ints({source, destination}),
            rank() % 2 == 0 ? Ints({MPI_PROC_NULL, rank() + 1}) : Ints({rank() - 1, MPI_PROC_NULL}));
  MPI_Cart_rank(grid, Ints({-1, 1}).data(), &source);
  EXPECT_EQ(source, size(grid) - 1);
  EXPECT_TRUE(is_error(MPI_Cart_rank(grid, Ints({0, 2}).data(), &source), MPI_ERR_ARG, "coords[1] is 2"));
  EXPECT_TRUE(is_error(MPI_Graphdims_get(grid, &source, &destination), MPI_ERR_TOPOLOGY));

  MPI_Comm column = MPI_COMM_NULL;
  MPI_Cart_sub(grid, Ints({1, 0}).data(), &column);
  MPI_Cart_get(column, 1, got.data(), &got[1], &got[2]);
  EXPECT_EQ(Ints(got.begin(), got.begin() + 3), Ints({dims[0], 1, rank() / 2}));
  MPI_Comm_free(&column);
  MPI_Comm_free(&grid);
}

class Neighbours : public Forms {};

// On axes of length 1 and 2, both neighbours are the same rank.
TEST_P(Neighbours, BlocksCrossOverOnAGrid) {
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 3, Ints({size(), 1, 1}).data(), Ints({1, 1, 0}).data(), 0, &grid);
  const int base = 10 * rank();
  const Ints out{base, base + 1, base + 2, base + 3, base + 4, base + 5};
  Ints in(6, -1);
  call(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, MPI_Neighbor_alltoall_init, out.data(), 1, MPI_INT, in.data(), 1,
       MPI_INT, grid);
  EXPECT_EQ(in, Ints({10 * after(-1) + 1, 10 * after(1), base + 3, base + 2, -1, -1}));
  MPI_Comm_free(&grid);
}

TEST_P(Neighbours, OfAGraph) {
  Ints index;
  Ints edges;
  for (int node = 0; node < size(); ++node) {
    edges.insert(edges.end(), {(node + 1) % size(), (node + size() - 1) % size()});
    index.push_back(2 * node + 2);
  }
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Graph_create(MPI_COMM_WORLD, size(), index.data(), edges.data(), 0, &ring);
  EXPECT_EQ(kind_of(ring), MPI_GRAPH);
  Ints expected(2);
  MPI_Graph_neighbors(ring, rank(), 2, expected.data());
  EXPECT_EQ(expected, Ints({after(1), after(-1)}));

  const int me = rank();
  Ints in(2);
  call(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, MPI_Neighbor_allgather_init, &me, 1, MPI_INT, in.data(), 1,
       MPI_INT, ring);
  EXPECT_EQ(in, expected);
  const Ints counts{1, 1};
  const Ints swapped{1, 0};
  call(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, MPI_Neighbor_allgatherv_init, &me, 1, MPI_INT, in.data(),
       counts.data(), swapped.data(), MPI_INT, ring);
  EXPECT_EQ(in, Ints({after(-1), after(1)}));
  MPI_Comm_free(&ring);
}

TEST_P(Neighbours, OfADistributedGraph) {
  // Each rank declares an edge that starts at the rank after it.
  const int source = after(1);
  const int destination = after(2);
  const int one = 1;
  MPI_Comm declared = MPI_COMM_NULL;
  MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &one, &destination, &source, MPI_INFO_NULL, 0, &declared);
  Ints got(4);
  MPI_Dist_graph_neighbors(declared, 1, got.data(), &got[1], 1, &got[2], &got[3]);
  EXPECT_EQ(got, Ints({after(-1), after(-1), after(1), rank()}));

  MPI_Comm adjacent = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, got.data(), MPI_UNWEIGHTED, 1, &got[2], MPI_UNWEIGHTED,
                                 MPI_INFO_NULL, 0, &adjacent);
  EXPECT_EQ(kind_of(adjacent), MPI_DIST_GRAPH);
  MPI_Dist_graph_neighbors_count(adjacent, got.data(), &got[1], &got[2]);
  EXPECT_EQ(Ints(got.begin(), got.begin() + 3), Ints({1, 1, 0}));

  const int me = rank();
  const int zero = 0;
  const MPI_Aint offset = sizeof(int);
  const MPI_Aint start = 0;
  MPI_Datatype type = MPI_INT;
  Ints in(2);
  call(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, MPI_Neighbor_alltoallv_init, &me, &one, &zero, type, in.data(),
       &one, &zero, type, declared);
  call(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, MPI_Neighbor_alltoallw_init, &me, &one, &start, &type,
       in.data(), &one, &offset, &type, adjacent);
  EXPECT_EQ(in, Ints(2, after(-1)));
  MPI_Comm_free(&declared);
  MPI_Comm_free(&adjacent);
}

INSTANTIATE_TEST_SUITE_P(Forms, Neighbours, all_forms());

}  // namespace
}  // namespace baton::test
