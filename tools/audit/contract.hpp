// What the launcher and the audit library agree on.
#pragma once

#include <cstddef>
#include <string_view>

namespace baton::audit {

// The end of the library's entry in LD_AUDIT. It lies in the same folder as Baton's MPI libraries.
inline constexpr std::string_view kFileName = "/libbaton_audit.so";

// Set by `baton run --nccl`. Only then does Baton take the place of libnccl.
inline constexpr std::string_view kNcclVariable = "BATON_NCCL";
inline constexpr std::string_view kNcclIsOn = "on";

// See static_tls.hpp. The room comes out of every thread's stack, so it is small unless a program needs more.
inline constexpr std::string_view kTlsTunable = "glibc.rtld.optional_static_tls=";
inline constexpr std::size_t kUsualTlsRoom = 4096;

}  // namespace baton::audit
