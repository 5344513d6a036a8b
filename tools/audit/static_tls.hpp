// Keeps libraries with large thread-local data loadable.
//
// Normally the loader sizes each thread's static TLS after it has seen the program's libraries. With an audit library
// it must do so before, and libraries have to fit in the spare room that a tunable sets: a sanitizer's runtime, or
// OpenMP's threadprivate data, does not. Giving every program room enough for the worst would break threads with small
// stacks, so a program that needs more is started again with just that much, before any of its code has run.
#pragma once

#include "audit/system.hpp"

namespace baton::audit {

// Call for each library that the program starts with. Does not return if the room has become too small.
void make_room_for_tls(const char* library, const Startup& startup);

}  // namespace baton::audit
