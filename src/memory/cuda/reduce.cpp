#include "memory/cuda/reduce.hpp"

#include <algorithm>
#include <optional>

#include "memory/cuda/arithmetic.hpp"
#include "memory/cuda/copy.hpp"
#include "memory/region.hpp"
#include "os/settings.hpp"

namespace baton::memory::cuda {
namespace {

os::Counter kernel_reductions("gpu_reductions", "reductions that a GPU kernel computed");

struct FindAlignment {
  template <Operator kOp, class Number>
  constexpr void visit() const {
    alignment = alignof(Number);
  }
  std::size_t& alignment;
};

// An array of a reduction, in either kind of memory.
struct Operand {
  Operand(const void* address, std::size_t bytes) : data(static_cast<std::byte*>(const_cast<void*>(address))) {
    if (kind_of(address) == Kind::kDevice) device = Array::of(data, bytes);
  }

  const std::byte* read(std::size_t offset, std::span<std::byte> stage) const {
    if (!device) return data + offset;
    download(*device, offset, stage);
    return stage.data();
  }

  std::byte* data;
  std::optional<Array> device;
};

bool try_kernel(Operator op, Element element, const Operand& out, const Operand& left, const Operand& right,
                std::size_t bytes) {
  const std::size_t alignment = kernel_alignment(op, element);
  if (!out.device || alignment == 0) return false;
  Context& context = *out.device->context;
  for (const Operand* operand : {&out, &left, &right}) {
    if (!operand->device || operand->device->context != &context) return false;
    if (reinterpret_cast<std::uintptr_t>(operand->data) % alignment != 0) return false;
  }
  const Kernels* kernels = context.kernels();
  if (kernels == nullptr) return false;

  const Current current(context);
  enqueue(*kernels, context.foreground(), ReduceJob{out.data, left.data, right.data, bytes, op, element});
  check(driver().synchronize_stream(context.foreground()), "reducing device memory");
  return true;
}

}  // namespace

std::size_t kernel_alignment(Operator op, Element element) {
  std::size_t alignment = 0;
  visit_reduction(op, element, FindAlignment{alignment});
  return alignment;
}

void enqueue(const Kernels& kernels, StreamHandle stream, ReduceJob job) {
  enqueue_kernel(kernels.reduce, stream, &job, (job.bytes + 15) / 16);
  kernel_reductions.add();
}

void enqueue(const Kernels& kernels, StreamHandle stream, ScaleJob job) {
  enqueue_kernel(kernels.scale, stream, &job, (job.bytes + 15) / 16);
}

void reduce(Operator op, Element element, void* out, const void* left, const void* right, std::size_t count) {
  if (count == 0) return;
  const std::size_t bytes = count * size_of(element);
  const Operand results(out, bytes);
  const Operand lefts(left, bytes);
  const Operand rights(right, bytes);
  if (try_kernel(op, element, results, lefts, rights, bytes)) return;

  const std::size_t chunk = std::min<std::size_t>(bytes, 1 << 20);  // every element's size divides it
  std::vector<std::byte> stages(2 * chunk);
  for (std::size_t done = 0; done < bytes; done += chunk) {
    const std::size_t size = std::min(chunk, bytes - done);
    const std::span<std::byte> stage(stages.data(), size);
    const std::byte* one = lefts.read(done, stage);
    const std::byte* other = rights.read(done, {stages.data() + chunk, size});
    reduce_kernel(op, element)(results.device ? stage.data() : results.data + done, one, other,
                               size / size_of(element));
    if (results.device) upload(stage, *results.device, done);
  }
}

}  // namespace baton::memory::cuda
