// deny_attach COMMAND...: runs it with cross-memory attach denied.
#include "../support/deny_attach.hpp"

#include <unistd.h>

#include <cstdio>

int main(int /*count*/, char** arguments) {
  if (baton::testing::deny_attach()) execvp(arguments[1], arguments + 1);
  std::perror("deny_attach");
  return 1;
}
