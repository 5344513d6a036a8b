// Error classes, and the codes that carry a message.
#pragma once

#include <optional>
#include <string>

namespace baton::mpi {

// A code of the class whose text is the message, for as long as it is among the last hundred made.
int make_error_code(int error_class, std::string message);

// True for most predefined classes. Programs compare MPI_ERR_IN_STATUS and their own codes as they are.
bool can_carry_message(int code);

// Nothing for a number that is no error code.
std::optional<int> class_of_code(int code);
std::string text_of_code(int code);

// The value of MPI_LASTUSEDCODE.
int& last_used_code();

}  // namespace baton::mpi
