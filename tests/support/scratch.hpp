#pragma once

#include <ftw.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace baton::test {

// A folder that lasts as long as the object.
class Scratch {
 public:
  Scratch() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    const auto remove_entry = [](const char* entry, const struct stat*, int, FTW*) { return std::remove(entry); };
    nftw(path_.c_str(), remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

  // Makes the folders that `name` needs, and returns the file's path.
  std::string write(const std::string& name, const std::string& text) {
    std::string file = path_ + "/" + name;
    for (std::size_t end = path_.size(); end != std::string::npos; end = file.find('/', end + 1)) {
      mkdir(file.substr(0, end).c_str(), S_IRWXU);
    }
    std::FILE* stream = std::fopen(file.c_str(), "w");
    std::fputs(text.c_str(), stream);
    std::fclose(stream);
    return file;
  }

 private:
  std::string path_ = ::testing::TempDir() + "baton-XXXXXX";
};

}  // namespace baton::test
