#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "memory/device/arena.hpp"

namespace baton::memory::device {

// A PCI device that is bound to vfio-pci. It stays open until the process ends, because opening and closing reset it.
// Any thread may use it.
class Vfio {
 public:
  // `address` is as pci_address() gives it.
  static Vfio& of(const std::string& address);

  [[nodiscard]] int descriptor() const { return device_.get(); }
  // All of a BAR, which stays mapped.
  std::span<std::byte> bar(int number);
  // The same, if it is fit to allocate from.
  Arena open_memory(const Origin& origin);

  // Lets the device read and write whole pages of this process, and returns their address on its bus.
  std::uint64_t map_for_dma(std::span<std::byte> memory);
  void unmap(std::uint64_t address, std::size_t size);

 private:
  struct Group;
  explicit Vfio(const std::string& address);
  void allow_dma();

  std::string address_;
  Group& group_;
  os::Descriptor device_;
  std::array<std::shared_ptr<void>, 6> bars_;  // under the group's mutex
};

}  // namespace baton::memory::device
