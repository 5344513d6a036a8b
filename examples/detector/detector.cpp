// A detector's images go through four stages, are compressed, and are written to a file. No image is ever copied.
//
//   detector NAME all FILE [IMAGES]       starts a process for each role below, and then checks the file
//   detector NAME source [IMAGES]         makes up the images
//   detector NAME dark|gain|mask|veto     the four stages; the last discards images in which nothing happened
//   detector NAME compress                start several if one is too slow
//   detector NAME write FILE              each image becomes one zstd frame
//   detector NAME route STAGE...          changes the route while the others run
//
// The processes find each other by NAME, start in any order, and need no launcher.
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <baton/channel.hpp>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t kPixels = 512 * 512;
constexpr std::size_t kImageBytes = kPixels * sizeof(std::uint16_t);
constexpr int kFrames = 16;
using Image = std::span<std::uint16_t>;

// ---- The detector, and what is known about it

int dark_level(std::size_t pixel) { return 1000 + static_cast<int>(pixel * 7 % 64); }
int gain(std::size_t pixel) { return 40 + static_cast<int>(pixel % 9); }  // counts for one photon
bool is_hot(std::size_t pixel) { return pixel % 4099 == 0; }

// Two images in three have scattered photons.
std::vector<std::uint16_t> photons_of(std::uint64_t number) {
  std::vector<std::uint16_t> photons(kPixels);
  std::minstd_rand random(number + 1);
  for (int spot = 0; spot < (number % 3 == 2 ? 10 : 2000); ++spot) {
    if (const std::size_t pixel = random() % kPixels; !is_hot(pixel)) photons[pixel] = 1 + random() % 50;
  }
  return photons;
}

void expose(std::uint64_t number, Image image) {
  const std::vector<std::uint16_t> photons = photons_of(number);
  std::minstd_rand noise(number + 1);
  for (std::size_t pixel = 0; pixel < kPixels; ++pixel) {
    const int counts = dark_level(pixel) + photons[pixel] * gain(pixel) + static_cast<int>(noise() % 21) - 10;
    image[pixel] = is_hot(pixel) ? 0xffff : counts;
  }
}

// ---- The stages. Each works in place, and says whether to pass the frame on.

bool subtract_dark(baton::Frame& frame) {
  const Image image = frame.items<std::uint16_t>();
  for (std::size_t pixel = 0; pixel < kPixels; ++pixel) image[pixel] = std::max(image[pixel] - dark_level(pixel), 0);
  return true;
}

bool count_photons(baton::Frame& frame) {
  const Image image = frame.items<std::uint16_t>();
  for (std::size_t pixel = 0; pixel < kPixels; ++pixel) image[pixel] = (image[pixel] + gain(pixel) / 2) / gain(pixel);
  return true;
}

bool mask_hot_pixels(baton::Frame& frame) {
  const Image image = frame.items<std::uint16_t>();
  for (std::size_t pixel = 0; pixel < kPixels; ++pixel) image[pixel] = is_hot(pixel) ? 0 : image[pixel];
  return true;
}

bool is_hit(std::span<const std::uint16_t> image) { return image.size() - std::ranges::count(image, 0) > 100; }

std::size_t checked(std::size_t result) {
  if (ZSTD_isError(result) != 0) throw std::runtime_error(ZSTD_getErrorName(result));
  return result;
}

// A frame has room for the compressed image behind the plain one.
bool compress(baton::Frame& frame) {
  std::byte* const behind = frame.data() + kImageBytes;
  frame.resize(kImageBytes +
               checked(ZSTD_compress(behind, frame.capacity() - kImageBytes, frame.data(), kImageBytes, 1)));
  return true;
}

const std::map<std::string, bool (*)(baton::Frame&)> kStages{
    {"dark", subtract_dark},
    {"gain", count_photons},
    {"mask", mask_hot_pixels},
    {"veto", [](baton::Frame& frame) { return is_hit(frame.items<std::uint16_t>().first(kPixels)); }},
    {"compress", compress},
};

// ---- The roles

baton::Channel open(const std::string& name) {
  return {name,
          {.frame_bytes = kImageBytes + ZSTD_compressBound(kImageBytes),
           .frames = kFrames,
           .stages = {"dark", "gain", "mask", "veto", "compress", "write"}}};
}

void produce(const baton::Channel& channel, int images) {
  for (int number = 0; number < images; ++number) {
    std::optional<baton::Frame> frame = channel.acquire();
    if (!frame) break;
    frame->resize(kImageBytes);
    expose(number, frame->items<std::uint16_t>());
    frame->pass();
  }
  channel.finish();
  // A channel ends with its last process, and the stages may not have started yet.
  while (channel.tally().waiting < kFrames) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

void serve(const baton::Stage& stage, auto work) {
  while (std::optional<baton::Frame> frame = stage.take()) {
    if (work(*frame)) frame->pass();
  }
}

void write_out(const baton::Channel& channel, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  serve(channel.stage("write"), [&](const baton::Frame& frame) {
    const std::span<const char> compressed = frame.items<char>().subspan(kImageBytes);
    return file.write(compressed.data(), std::ssize(compressed)).good();
  });
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

void check_file(const std::string& path, int images) {
  std::ifstream file(path, std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  std::span<const char> rest = bytes;
  std::vector<std::uint16_t> image(kPixels);
  int hits = 0;
  for (int number = 0; number < images; ++number) {
    const std::vector<std::uint16_t> photons = photons_of(number);
    if (!is_hit(photons)) continue;
    const std::size_t length = checked(ZSTD_findFrameCompressedSize(rest.data(), rest.size()));
    checked(ZSTD_decompress(image.data(), kImageBytes, rest.data(), length));
    if (image != photons) throw std::runtime_error("image " + std::to_string(number) + " is wrong");
    rest = rest.subspan(length);
    ++hits;
  }
  if (!rest.empty()) throw std::runtime_error("the file has too many images");
  std::printf("%d images, %d hits, all right: %zu bytes became %zu\n", images, hits, images * kImageBytes,
              bytes.size());
}

void run_all(const std::string& name, const std::string& path, int images) {
  const baton::Channel channel = open(name);
  for (const char* role : {"dark", "gain", "mask", "veto", "compress", "write"}) {
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("cannot fork");
    if (child > 0) continue;
    execl("/proc/self/exe", "detector", name.c_str(), role, path.c_str(), nullptr);
    _exit(1);
  }
  produce(channel, images);
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) throw std::runtime_error("a stage failed");
  }
  check_file(path, images);
}

void play(const std::string& name, const std::string& role, const std::vector<std::string>& rest) {
  const auto images = [&](std::size_t place) { return place < rest.size() ? std::stoi(rest[place]) : 300; };
  if (role == "all" && !rest.empty()) return run_all(name, rest[0], images(1));
  if (role == "source") return produce(open(name), images(0));
  if (role == "write" && !rest.empty()) return write_out(open(name), rest[0]);
  if (role == "route") return baton::Channel(name).set_route(rest);
  if (kStages.contains(role)) return serve(open(name).stage(role), kStages.at(role));
  throw std::runtime_error("usage: detector NAME all FILE [IMAGES]; the top of detector.cpp lists the other roles");
}

}  // namespace

int main(int count, char** arguments) {
  try {
    std::vector<std::string> words(arguments, arguments + count);
    words.resize(std::max(count, 3));
    play(words[1], words[2], {words.begin() + 3, words.end()});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "detector: %s\n", error.what());
    return 1;
  }
}
