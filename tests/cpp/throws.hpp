#pragma once

#include <baton/baton.hpp>
#include <functional>
#include <string_view>

#include "api/harness.hpp"

namespace baton::test {

// For EXPECT_TRUE: the call throws an Error of this class that contains the text.
inline testing::AssertionResult throws(int error_class, std::string_view text, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const bool right = error.error_class() == error_class && std::string_view(error.what()).find(text) != text.npos;
    return testing::AssertionResult(right) << error.error_class() << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace baton::test
