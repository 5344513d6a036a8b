// libFuzzer's entry: any text is refused with an Error, or reads back from its own spelling and is proved or refused.
#include "collective/custom/program.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {  // NOLINT(readability-identifier-naming)
  namespace custom = baton::collective::custom;
  std::string spelled;
  try {
    const custom::Program program = custom::parse({data, size});
    spelled = text_of(program);
    prove(program);
  } catch (const baton::Error&) {
    if (spelled.empty()) return 0;
  }
  baton::invariant(text_of(custom::parse(spelled)) == spelled, "a program reads back");
  return 0;
}
