#include "datatype/checked.hpp"

#include "os/error.hpp"

namespace baton::datatype {

void fail_on_overflow() { fail(Cause::kArgument, "the data's size or extent in bytes does not fit in 63 bits"); }

}  // namespace baton::datatype
