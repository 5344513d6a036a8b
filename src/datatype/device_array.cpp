#include "datatype/device_array.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>

namespace baton::datatype {
namespace {

namespace cuda = memory::cuda;

// Writes a Shape as the words that cuda::View describes. Shared subtrees stay shared.
class TreeWriter {
 public:
  explicit TreeWriter(const Shape& root) {
    node_for(&root);
    while (!unwritten_.empty()) {
      const Shape* shape = unwritten_.back();
      unwritten_.pop_back();
      write(*shape);
    }
  }

  std::vector<std::int64_t> words;
  std::uint32_t bits = 0;

 private:
  std::int64_t node_for(const Shape* shape) {
    if (shape == nullptr) return 0;
    const auto [entry, is_new] = nodes_.try_emplace(shape, std::ssize(words));
    if (is_new) {
      words.resize(words.size() + cuda::kNodeFields);
      unwritten_.push_back(shape);
    }
    return entry->second;
  }

  template <class Number>
  std::int64_t list_of(const std::vector<Number>& numbers) {
    if (numbers.empty()) return 0;
    words.insert(words.end(), numbers.begin(), numbers.end());
    return std::ssize(words) - std::ssize(numbers);
  }

  void write(const Shape& shape) {
    std::vector<std::int64_t> bodies;
    bodies.reserve(shape.shapes.size());
    for (const auto& body : shape.shapes) bodies.push_back(node_for(body.get()));
    std::array<std::int64_t, cuda::kNodeFields> node{};
    node[cuda::kCount] = static_cast<std::int64_t>(shape.count);
    node[cuda::kPartSize] = shape.form == Shape::Form::kMixed ? 0 : static_cast<std::int64_t>(shape.part_size);
    node[cuda::kStride] = shape.stride;
    node[cuda::kBody] = node_for(shape.body.get());
    node[cuda::kOffsets] = list_of(shape.offsets);
    node[cuda::kStarts] = list_of(shape.starts);
    node[cuda::kBodies] = list_of(bodies);
    std::copy(node.begin(), node.end(), words.begin() + nodes_.at(&shape));
    for (std::size_t part = 0; part < (shape.form == Shape::Form::kStrided ? 2 : shape.count); ++part) {
      bits |= static_cast<std::uint32_t>(shape.offset_of(part) | shape.size_of(part));
    }
  }

  std::unordered_map<const Shape*, std::int64_t> nodes_;
  std::vector<const Shape*> unwritten_;
};

// The trees last used, by shape and context. An entry keeps its shape alive, and shapes never change.
class TreeCache {
 public:
  void attach(const Shape& shape, cuda::Array& array) {
    const std::lock_guard guard(mutex_);
    auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      return entry.shape.get() == &shape && entry.context == array.context;
    });
    if (found == entries_.end()) {
      TreeWriter writer(shape);
      auto tree = std::make_shared<const cuda::Tree>(*array.context, std::move(writer.words));
      if (entries_.size() == kMostEntries) entries_.pop_back();
      found = entries_.insert(entries_.end(), {os::Ref<const Shape>(&shape), array.context, tree, writer.bits});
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
  const bool irregular_item = shape != nullptr && shape->form != Shape::Form::kStrided;
  if (count > 1 || irregular_item) view.loops[view.depth++] = {layout.size(), count > 1 ? layout.extent() : 0};
  for (; shape != nullptr && shape->form == Shape::Form::kStrided && view.depth < view.loops.size();
       shape = shape->body.get()) {
    view.loops[view.depth++] = {shape->part_size, shape->stride};
  }

  const Bounds bounds = layout.data_bounds().repeated(0, count, layout.extent());
  cuda::Array array =
      cuda::Array::of(view, displaced(buffer.base, bounds.lower), displaced(buffer.base, bounds.upper - 1));
  static TreeCache trees;
  if (shape != nullptr) trees.attach(*shape, array);
  return array;
}

}  // namespace baton::datatype
