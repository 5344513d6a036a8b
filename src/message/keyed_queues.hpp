#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "message/label.hpp"

namespace baton::message {

template <class Node>
struct QueueHook {
  Node* next = nullptr;  // circular, so the front's `previous` is the back
  Node* previous = nullptr;
  Node* next_key = nullptr;  // in a queue's front: the front of the next queue in the bucket
};

// A first-in first-out queue threaded through its nodes. `Traits::hook(node)` is the node's QueueHook.
template <class Node, class Traits>
class Queue {
 public:
  [[nodiscard]] Node* front() const { return front_; }
  [[nodiscard]] bool empty() const { return front_ == nullptr; }
  [[nodiscard]] Node* after(Node& node) const { return hook(node).next == front_ ? nullptr : hook(node).next; }
  void push(Node& node) { link(front_, node); }
  void remove(Node& node) { unlink(front_, node); }

  static void link(Node*& front, Node& node) {
    if (front == nullptr) {
      front = hook(node).next = hook(node).previous = &node;
      return;
    }
    hook(node).next = front;
    hook(node).previous = std::exchange(hook(*front).previous, &node);
    hook(*hook(node).previous).next = &node;
  }
  static void unlink(Node*& front, Node& node) {
    hook(*hook(node).previous).next = hook(node).next;
    hook(*hook(node).next).previous = hook(node).previous;
    if (front == &node) front = hook(node).next == &node ? nullptr : hook(node).next;
  }

 private:
  static QueueHook<Node>& hook(Node& node) { return Traits::hook(node); }

  Node* front_ = nullptr;
};

// A Queue for each distinct `Traits::key(node)`. Every operation takes constant time, however many nodes or keys there
// are, and allocates only when the number of keys reaches a new power of two.
template <class Node, class Traits>
class KeyedQueues {
 public:
  [[nodiscard]] bool empty() const { return keys_ == 0; }
  [[nodiscard]] Node* front(const Label& key) { return empty() ? nullptr : link_to(key); }
  [[nodiscard]] Node* back(const Label& key) {
    Node* first = front(key);
    return first == nullptr ? nullptr : Traits::hook(*first).previous;
  }

  // Whether that many more keys can be pushed with no allocation.
  [[nodiscard]] bool has_room(std::size_t keys) const { return keys_ + keys <= most_keys_; }
  void make_room(std::size_t keys) {
    while (!has_room(keys)) [[unlikely]] {
        grow();
      }
  }
  void push(Node& node) {
    make_room(1);
    Node*& first = link_to(Traits::key(node));
    if (first == nullptr) {
      ++keys_;
      Traits::hook(node).next_key = nullptr;
    }
    Queue<Node, Traits>::link(first, node);
  }

  [[gnu::always_inline]] void remove(Node& node) {
    Node*& first = link_to(Traits::key(node));
    const auto& hook = Traits::hook(node);
    if (hook.next == &node) {
      first = hook.next_key;
      --keys_;
      return;
    }
    if (first == &node) Traits::hook(*hook.next).next_key = hook.next_key;
    Queue<Node, Traits>::unlink(first, node);
  }

  [[nodiscard]] std::vector<Node*> all() const {
    std::vector<Node*> nodes;
    for (Node* first : buckets_) {
      for (; first != nullptr; first = Traits::hook(*first).next_key) {
        Node* node = first;
        do {
          nodes.push_back(node);
        } while ((node = Traits::hook(*node).next) != first);
      }
    }
    return nodes;
  }

 private:
  // The pointer to the front of the key's queue, which is null and last in its bucket if there is no such queue.
  [[gnu::always_inline]] Node*& link_to(const Label& key) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = std::rotl(key.context, 20) + static_cast<std::uint32_t>(key.tag) +
                                (std::uint64_t{static_cast<std::uint32_t>(key.peer)} << 32);
    Node** link = &buckets_[mixed * kGoldenRatio >> shift_];
    while (*link != nullptr && Traits::key(**link) != key) link = &Traits::hook(**link).next_key;
    return *link;
  }

  [[gnu::noinline]] void grow() {
    shift_ -= buckets_.empty() ? 4 : 1;
    const std::vector<Node*> old = std::exchange(buckets_, std::vector<Node*>(std::size_t{1} << (64 - shift_)));
    most_keys_ = buckets_.size() / 2;
    for (Node* first : old) {
      while (first != nullptr) {
        link_to(Traits::key(*first)) = first;
        first = std::exchange(Traits::hook(*first).next_key, nullptr);
      }
    }
  }

  std::vector<Node*> buckets_;
  std::size_t keys_ = 0;
  std::size_t most_keys_ = 0;
  int shift_ = 64;
};

}  // namespace baton::message
