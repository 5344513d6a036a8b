#include "datatype/device_array.hpp"

#include <algorithm>
#include <mutex>

#include "datatype/flat.hpp"

namespace baton::datatype {
namespace {

namespace cuda = memory::cuda;

struct TreeWords {
  std::vector<std::int64_t> words;
  std::uint32_t bits = 0;
};

// A layout below its `outer_loops` outermost shapes, as cuda::View describes it: the nodes, root first, then the lists.
TreeWords tree_words(const Layout& layout, std::size_t outer_loops) {
  FlatLayout flat = flatten(layout);
  std::int64_t root = std::ssize(flat.nodes) - 1;
  for (; outer_loops > 0; --outer_loops) root = flat.nodes[root].body;
  const auto position = [&](std::int64_t node) { return node == kRunNode ? 0 : (root - node) * cuda::kNodeFields; };
  const std::int64_t lists = (root + 1) * cuda::kNodeFields;

  TreeWords tree;
  for (std::int64_t index = root; index >= 0; --index) {
    const FlatNode& node = flat.nodes[index];
    const bool listed = node.form != static_cast<std::int64_t>(Shape::Form::kStrided);
    const bool mixed = node.form == static_cast<std::int64_t>(Shape::Form::kMixed);
    tree.words.insert(tree.words.end(), {node.count, mixed ? 0 : node.part_size, node.stride, position(node.body),
                                         listed ? lists + node.offsets : 0, mixed ? lists + node.starts : 0,
                                         mixed ? lists + node.bodies : 0});
    tree.bits |= node.part_size | node.stride;
    for (std::int64_t part = 0; listed && part < node.count; ++part) {
      tree.bits |= flat.words[node.offsets + part];
      if (!mixed) continue;
      tree.bits |= flat.words[node.starts + part + 1];
      flat.words[node.bodies + part] = position(flat.words[node.bodies + part]);
    }
  }
  tree.words.insert(tree.words.end(), flat.words.begin(), flat.words.end());
  return tree;
}

// The trees last used, by shape and context. An entry keeps its shape alive, and shapes never change.
class TreeCache {
 public:
  template <class Write>
  void attach(const Shape& shape, cuda::Array& array, Write write) {
    const std::lock_guard guard(mutex_);
    auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      return entry.shape.get() == &shape && entry.context == array.context;
    });
    if (found == entries_.end()) {
      TreeWords written = write();
      auto tree = std::make_shared<const cuda::Tree>(*array.context, std::move(written.words));
      if (entries_.size() == kMostEntries) entries_.pop_back();
      found = entries_.insert(entries_.end(), {os::Ref<const Shape>(&shape), array.context, tree, written.bits});
    }
    array.tree = found->tree;
    array.view.tree = found->tree->words();
    array.view.tree_bits = found->bits;
    std::rotate(entries_.begin(), found, std::next(found));
  }

 private:
  static constexpr std::size_t kMostEntries = 64;
  struct Entry {
    os::Ref<const Shape> shape;
    const cuda::Context* context;
    std::shared_ptr<const cuda::Tree> tree;
    std::uint32_t bits;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;  // latest first
};

}  // namespace

cuda::Array device_array(const Buffer& buffer) {
  if (buffer.contiguous()) return cuda::Array::of(buffer.base, buffer.bytes);
  const Layout& layout = *buffer.layout;
  const std::size_t count = (buffer.bytes + layout.size() - 1) / layout.size();
  const Shape* shape = layout.data().shape.get();

  cuda::View view{.first = displaced(buffer.base, layout.data().offset)};
  if (count > 1) view.loops[view.depth++] = {layout.size(), layout.extent()};
  const std::size_t item_loops = view.depth;
  for (; shape != nullptr && shape->form == Shape::Form::kStrided && view.depth < view.loops.size();
       shape = shape->body.get()) {
    view.loops[view.depth++] = {shape->part_size, shape->stride};
  }

  const Bounds bounds = layout.data_bounds().repeated(0, count, layout.extent());
  cuda::Array array =
      cuda::Array::of(view, displaced(buffer.base, bounds.lower), displaced(buffer.base, bounds.upper - 1));
  static TreeCache trees;
  if (shape != nullptr) trees.attach(*shape, array, [&] { return tree_words(layout, view.depth - item_loops); });
  return array;
}

}  // namespace baton::datatype
