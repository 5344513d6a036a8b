// The JSON trace-event format, which Perfetto and chrome://tracing read. A process is a rank, and a flow is a message.
#include <fmt/core.h>

#include "trace/export.hpp"
#include "trace/output.hpp"
#include "trace/words.hpp"

namespace baton::trace {
namespace {

std::string microseconds(Nanoseconds time) { return fmt::format("{}.{:03}", time / 1000, time % 1000); }

// Process and thread 0 are the kernel's idle task to Perfetto, so these count from 1.
std::string track(std::size_t process, std::size_t thread) {
  return fmt::format(R"("pid":{},"tid":{})", process + 1, thread + 1);
}

void write_names(const Catalog& catalog, OutputFile& file) {
  const char* separator = "";
  for (std::size_t index = 0; index < catalog.threads.size(); ++index) {
    const std::int32_t owner = catalog.threads[index].process;
    const Process& process = catalog.processes[owner];
    const std::size_t number = index - process.first_thread;
    const auto name = [&](const char* kind, const std::string& text) {
      file.write(fmt::format(R"({}{{"ph":"M",{},"name":"{}","args":{{"name":{}}}}})", separator, track(owner, index),
                             kind, json_string(text)));
      separator = ",\n";
    };
    if (number == 0)
      name("process_name", fmt::format("rank {} on {}", process.name(), catalog.nodes[process.node].host));
    name("thread_name", fmt::format("thread {}", number));
  }
}

// Null for the kinds that have no length.
const char* name_of_timed(Fact::Kind kind) {
  if (kind == Fact::kMove) return "data moves";
  if (kind == Fact::kStorage) return "file system";
  return kind == Fact::kStall ? "network stall" : nullptr;
}

}  // namespace

void export_perfetto(Reader& reader, const std::string& path, Nanoseconds from, Nanoseconds to) {
  const Catalog& catalog = reader.catalog();
  std::vector<std::pair<std::string, std::string>> labels;
  labels.reserve(catalog.sites.size());
  for (const Site& site : catalog.sites) labels.emplace_back(json_string(site.function), json_string(site.where()));

  OutputFile file(path);
  file.write("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
  write_names(catalog, file);
  while (const TracedCall* call = reader.next()) {
    if (call->begin > to) break;
    if (call->begin < from) continue;
    const std::int32_t process = catalog.threads[call->thread].process;
    const std::string where = track(process, call->thread);
    const std::string begin = microseconds(call->begin);
    std::string inner;
    std::uint64_t bytes = 0;
    for (const TimedFact& fact : call->facts) {
      const bool sends = fact.kind == Fact::kSend;
      const bool own_message = (sends || fact.kind == Fact::kReceive) && !is_library_context(fact.context);
      if (own_message || is_traffic(fact) || fact.kind == Fact::kFile || fact.kind == Fact::kAccess)
        bytes += fact.bytes;
      if (own_message && call->site != kNone) {
        const std::int32_t other = catalog.process_of(catalog.processes[process], fact.peer);
        // A flow's end must lie inside its call, and should not come before its start.
        inner +=
            fmt::format(",\n{{\"ph\":{},{},\"ts\":{},\"cat\":\"message\",\"name\":\"message\",\"id\":\"{}-{}-{}\"}}",
                        sends ? R"("s")" : R"("f","bp":"e")", where,
                        sends ? begin : microseconds(std::max(call->begin, call->end - 1)), sends ? process : other,
                        sends ? other : process, fact.sequence);
      } else if (const char* name = name_of_timed(fact.kind)) {
        const Nanoseconds start = std::max(fact.begin, call->site == kNone ? Nanoseconds{0} : call->begin);
        inner += fmt::format(",\n{{\"ph\":\"X\",{},\"ts\":{},\"dur\":{},\"name\":\"{}\",\"args\":{{\"bytes\":{}}}}}",
                             where, microseconds(start), microseconds(std::max<Nanoseconds>(fact.end - start, 0)), name,
                             fact.bytes);
      }
    }
    if (call->site != kNone) {
      const auto& [function, line] = labels[call->site];
      file.write(fmt::format(
          ",\n{{\"ph\":\"X\",{},\"ts\":{},\"dur\":{},\"name\":{},\"args\":{{\"at\":{},\"bytes\":{}}}}}", where, begin,
          microseconds(std::max<Nanoseconds>(call->end - call->begin, 1)), function, line, bytes));
    }
    file.write(inner);
  }
  file.write("\n]}\n");
  file.close();
}

}  // namespace baton::trace
