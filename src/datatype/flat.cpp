#include "datatype/flat.hpp"

#include <cstring>
#include <unordered_map>

#include "datatype/checked.hpp"
#include "os/error.hpp"

namespace baton::datatype {
namespace {

using NodeIndexes = std::unordered_map<const Shape*, std::int64_t>;

// Returns where the list begins.
template <class List>
std::int64_t append(std::vector<std::int64_t>& words, const List& list) {
  words.insert(words.end(), list.begin(), list.end());
  return std::ssize(words) - std::ssize(list);
}

FlatNode make_node(const Shape& shape, const NodeIndexes& indexes, std::vector<std::int64_t>& words) {
  FlatNode node{.form = static_cast<std::int64_t>(shape.form),
                .count = static_cast<std::int64_t>(shape.count),
                .stride = shape.stride,
                .part_size = static_cast<std::int64_t>(shape.part_size),
                .body = indexes.at(shape.body.get())};
  node.offsets = append(words, shape.offsets);
  if (shape.form != Shape::Form::kMixed) return node;
  node.starts = append(words, shape.starts);
  node.bodies = std::ssize(words);
  for (std::size_t part = 0; part < shape.count; ++part) words.push_back(indexes.at(shape.shape_of(part)));
  return node;
}

// Followed by the nodes and then the words.
struct Header {
  std::int64_t size;
  std::int64_t offset;
  std::int64_t lower;
  std::int64_t extent;
  std::uint64_t nodes;
};

void require(bool holds, const char* what) {
  if (!holds) fail(Cause::kArgument, "a serialised layout is malformed: {}", what);
}

template <class Plain>
std::vector<Plain> take(std::span<const std::byte>& serial, std::size_t count) {
  require(count <= serial.size() / sizeof(Plain), "it is cut short");
  std::vector<Plain> taken(count);
  std::copy_n(serial.begin(), count * sizeof(Plain), reinterpret_cast<std::byte*>(taken.data()));
  serial = serial.subspan(count * sizeof(Plain));
  return taken;
}

// Puts nodes through the ordinary constructors, which check every sum.
class Rebuilder {
 public:
  explicit Rebuilder(std::span<const std::int64_t> words) : words_(words) {}

  void add(const FlatNode& node) {
    require(node.count > 0 && node.form >= 0 && node.form <= static_cast<int>(Shape::Form::kMixed), "a bad node");
    const auto form = static_cast<Shape::Form>(node.form);
    if (form == Shape::Form::kStrided) {
      const auto [item, length] = part(node.body, node.part_size);
      built_.push_back(strided(*item, length, node.count, node.stride));
      return;
    }
    const bool mixed = form == Shape::Form::kMixed;
    const auto offsets = next_list(node.offsets, node.count);
    const auto starts = mixed ? next_list(node.starts, node.count + 1) : offsets;
    const auto bodies = mixed ? next_list(node.bodies, node.count) : offsets;
    Blocks blocks;
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      const auto [item, length] =
          mixed ? part(bodies[i], checked_difference(starts[i + 1], starts[i])) : part(node.body, node.part_size);
      blocks.add(*item, length, offsets[i]);
    }
    built_.push_back(std::move(blocks).finish());
  }

  [[nodiscard]] LayoutRef finish(const Header& header) const {
    const auto [item, length] = part(std::ssize(built_) - 1, header.size);
    Blocks placed;
    placed.add(*item, length, header.offset);
    return resized(*std::move(placed).finish(), header.lower, header.extent);
  }

 private:
  // An item and how many of it make the part.
  [[nodiscard]] std::pair<const Layout*, std::size_t> part(std::int64_t node, std::int64_t size) const {
    require(size >= 0 && node >= kRunNode && node < std::ssize(built_), "a bad part");
    if (node == kRunNode) return {byte_.get(), size};
    require(built_[node]->size() == static_cast<std::size_t>(size), "sizes disagree");
    return {built_[node].get(), 1};
  }

  // Lists follow one another, so that the work is in proportion to the input.
  std::span<const std::int64_t> next_list(std::int64_t begin, std::int64_t length) {
    require(begin == used_ && length <= std::ssize(words_) - used_, "a list is out of place");
    used_ += length;
    return words_.subspan(begin, length);
  }

  std::span<const std::int64_t> words_;
  std::int64_t used_ = 0;
  LayoutRef byte_ = bytes(1);
  std::vector<LayoutRef> built_;
};

}  // namespace

FlatLayout flatten(const Layout& layout) {
  FlatLayout flat{
      static_cast<std::int64_t>(layout.size()), layout.data().offset, layout.bounds().lower, layout.extent(), {}, {}};
  NodeIndexes indexes{{nullptr, kRunNode}};
  // A shape stays on the stack until everything that it refers to has a node.
  std::vector<const Shape*> pending{layout.data().shape.get()};
  while (!pending.empty()) {
    const Shape* shape = pending.back();
    if (indexes.contains(shape)) {
      pending.pop_back();
      continue;
    }
    if (!indexes.contains(shape->body.get())) pending.push_back(shape->body.get());
    for (const auto& part : shape->shapes) {
      if (!indexes.contains(part.get())) pending.push_back(part.get());
    }
    if (pending.back() != shape) continue;
    flat.nodes.push_back(make_node(*shape, indexes, flat.words));
    indexes.emplace(shape, std::ssize(flat.nodes) - 1);
  }
  return flat;
}

std::vector<std::byte> serialise(const Layout& layout) {
  const FlatLayout flat = flatten(layout);
  const Header header{flat.size, flat.offset, flat.lower, flat.extent, flat.nodes.size()};
  std::vector<std::byte> serial;
  for (const std::span<const std::byte> section :
       {std::as_bytes(std::span<const Header>(&header, 1)), std::as_bytes(std::span(flat.nodes)),
        std::as_bytes(std::span(flat.words))}) {
    serial.insert(serial.end(), section.begin(), section.end());
  }
  return serial;
}

LayoutRef deserialise(std::span<const std::byte> serial) {
  const Header header = take<Header>(serial, 1).front();
  const auto nodes = take<FlatNode>(serial, header.nodes);
  const auto words = take<std::int64_t>(serial, serial.size() / sizeof(std::int64_t));
  require(serial.empty(), "it ends within a word");
  Rebuilder rebuilder(words);
  for (const FlatNode& node : nodes) rebuilder.add(node);
  return rebuilder.finish(header);
}

}  // namespace baton::datatype
