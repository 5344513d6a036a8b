// A process's socket to the scribe of its node. A packet is a RecordType and its fields, which for a record of the file
// are all but the first, the number that the scribe gives the process.
#pragma once

#include <string>
#include <string_view>

#include "os/descriptor.hpp"
#include "trace/records.hpp"

namespace baton::trace {

inline constexpr const char* kDestinationVariable = "BATON_TRACE";
inline constexpr std::string_view kStreamPrefix = "tcp://";
inline constexpr std::size_t kLargestPacket = 32 << 10;

// Whether a destination names a collector.
bool is_stream(std::string_view destination);
// The same destination, named so that it means the same in any folder.
std::string absolute_destination(std::string_view destination);
// Where the scribe for an absolute destination listens. The processes of a node that share one share the other.
std::string scribe_name(std::string_view destination);

// A process has one link, and one more for each Participant. The functions below use the calling thread's.
struct Link;
Link& add_link();
// Null is the process's own.
void use_link(Link* link);
const Link* link_in_use();

// Starts a scribe if none is listening, and sends it the process's kProcess.
void join_scribe(const std::string& destination, const FieldWriter& process);
// These do nothing once the scribe has gone, but to say so the first time.
void tell_scribe(RecordType type, const FieldWriter& fields = {}, const os::Descriptor& attached = {});
// Pauses briefly. False if the scribe has gone.
bool await_scribe();

}  // namespace baton::trace
