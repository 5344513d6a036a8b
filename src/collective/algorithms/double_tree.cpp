// Allreduce on two binary trees at once. Each carries half of the data, in segments that go up to be reduced and come
// back down. The leaves of one tree are the inner nodes of the other, so that every rank's link is busy both ways.
#include <algorithm>
#include <bit>

#include "collective/algorithms/algorithms.hpp"

namespace baton::collective::algorithms {
namespace {

int height_of_tree(int size) { return std::bit_width(static_cast<unsigned>(size)) - 1; }

// One rank's share of one tree. Positions 1..size are in order from left to right, so odd ones are leaves.
class Tree {
 public:
  Tree(const Crew& crew, const Call& call, int which)
      : crew_(crew), shift_(which), in_(crew.list()), out_(crew.list()), children_(crew.schedule.resource()) {
    const std::size_t unit = call.reduction->element_size;
    const int segments = double_tree_segments(call.in.one().bytes);
    in_ = cut(crew, cut(crew, call.in.one(), unit, 2)[which], unit, segments);
    out_ = cut(crew, cut(crew, call.out.one(), unit, 2)[which], unit, segments);

    const int position = crew.shifted(-shift_) + 1;
    for (int above = position; (above = parent_of(above)) != 0; ++depth_) {
      if (depth_ == 0) parent_ = rank_at(above);
    }
    const int reach = (position & -position) / 2;
    if (reach > 0) add_child(position - reach);
    const int right = std::min(reach, static_cast<int>(std::bit_floor(unsigned(crew.size() - position))));
    if (right > 0) add_child(position + right);
  }

  // All ranks keep the same beat, so a message is sent and received in the same round. Segment 0 leaves the deepest
  // level in round 0, and moves one level a round; the others follow it a round apart.
  void exchange(int round) const {
    if (const Buffer* up = segment(children_.empty() ? in_ : out_, rising(round)); up != nullptr && depth_ > 0) {
      crew_.send(parent_, *up);
    }
    if (const Buffer* down = segment(out_, falling(round) + 1); down != nullptr && depth_ > 0) {
      crew_.receive(parent_, *down);
    }
    for (const Child& child : children_) {
      if (const Buffer* up = segment(in_, rising(round) + 1)) crew_.receive(child.rank, child.arrival(*up));
      if (const Buffer* down = segment(out_, falling(round))) crew_.send(child.rank, *down);
    }
  }

  void reduce(int round) const {
    const int index = rising(round) + 1;
    const Buffer* partial = segment(in_, index);
    if (partial == nullptr) return;
    for (const Child& child : children_) {
      crew_.schedule.reduce(out_[index], *partial, child.arrival(*partial));
      partial = &out_[index];
    }
  }

 private:
  struct Child {
    int rank;
    Buffer scratch;
    [[nodiscard]] Buffer arrival(const Buffer& like) const { return slice(scratch, 0, like.bytes); }
  };

  static const Buffer* segment(const BufferList& segments, int index) {
    return index >= 0 && index < std::ssize(segments) ? &segments[index] : nullptr;
  }
  // Which segment this rank sends to its parent, and which to its children.
  [[nodiscard]] int rising(int round) const { return round - height_of_tree(crew_.size()) + depth_; }
  [[nodiscard]] int falling(int round) const { return round - height_of_tree(crew_.size()) - depth_; }

  [[nodiscard]] int rank_at(int position) const { return (position - 1 + shift_) % crew_.size(); }
  // 0 for the root. Positions past the end are skipped.
  [[nodiscard]] int parent_of(int position) const {
    if (position == 1 << height_of_tree(crew_.size())) return 0;
    do {
      const int lowest = position & -position;
      position = (position - lowest) | (2 * lowest);
    } while (position > crew_.size());
    return position;
  }
  void add_child(int position) { children_.push_back({rank_at(position), crew_.schedule.scratch(in_[0].bytes)}); }

  const Crew& crew_;
  int shift_;
  int depth_ = 0;
  int parent_ = 0;
  BufferList in_;
  BufferList out_;
  std::pmr::vector<Child> children_;
};

}  // namespace

int double_tree_segments(std::size_t bytes) {
  constexpr std::size_t kSegmentBytes = 32 << 10;
  return static_cast<int>(std::clamp<std::size_t>(bytes / 2 / kSegmentBytes, 1, 128));
}

void allreduce_double_tree(const Crew& crew, const Call& call) {
  const std::array trees{Tree(crew, call, 0), Tree(crew, call, 1)};
  const int rounds = 2 * height_of_tree(crew.size()) + double_tree_segments(call.in.one().bytes) - 1;
  for (int round = 0; round < rounds; ++round) {
    for (const Tree& tree : trees) tree.exchange(round);
    crew.wait();
    for (const Tree& tree : trees) tree.reduce(round);
  }
}

}  // namespace baton::collective::algorithms
