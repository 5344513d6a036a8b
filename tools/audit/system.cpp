#include "audit/system.hpp"

#include <sys/syscall.h>

// The compiler and std::string_view call these. The build keeps their loops from becoming calls to themselves.
extern "C" {

std::size_t strlen(const char* text) {
  std::size_t size = 0;
  while (text[size] != '\0') ++size;
  return size;
}

int memcmp(const void* left, const void* right, std::size_t size) {
  for (std::size_t index = 0; index < size; ++index) {
    const int difference =
        static_cast<const unsigned char*>(left)[index] - static_cast<const unsigned char*>(right)[index];
    if (difference != 0) return difference;
  }
  return 0;
}

const void* memchr(const void* bytes, int wanted, std::size_t size) {
  for (const auto* byte = static_cast<const unsigned char*>(bytes); size != 0; ++byte, --size) {
    if (*byte == static_cast<unsigned char>(wanted)) return byte;
  }
  return nullptr;
}

void* memset(void* bytes, int value, std::size_t size) {
  for (std::size_t index = 0; index < size; ++index) static_cast<char*>(bytes)[index] = static_cast<char>(value);
  return bytes;
}

}  // extern "C"

namespace baton::audit {

long system_call(long number, long first, long second, long third, long fourth) {
#if defined(__x86_64__)
  register long r10 asm("r10") = fourth;
  asm volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
  return number;
#else
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = first;
  register long x1 asm("x1") = second;
  register long x2 asm("x2") = third;
  register long x3 asm("x3") = fourth;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
#endif
}

void stop(std::initializer_list<std::string_view> parts) {
  Text line;
  line << "baton: ";
  for (const std::string_view part : parts) line << part;
  line << "\n";
  system_call(SYS_write, 2, address_of(line.c_str()), static_cast<long>(line.view().size()));
  while (true) system_call(SYS_exit_group, 127);
}

Text& Text::operator<<(std::string_view part) {
  for (const char letter : before(part, letters_.size() - 1 - size_)) letters_[size_++] = letter;
  letters_[size_] = '\0';
  return *this;
}

Text& Text::operator<<(std::size_t number) {
  if (number >= 10) *this << number / 10;
  const char digit = static_cast<char>('0' + number % 10);
  return *this << std::string_view(&digit, 1);
}

char** Startup::find(std::string_view prefix) const {
  for (char** slot = environment; *slot != nullptr; ++slot) {
    if (**slot == prefix.front() && before(*slot, prefix.size()) == prefix) return slot;
  }
  return nullptr;
}

}  // namespace baton::audit
