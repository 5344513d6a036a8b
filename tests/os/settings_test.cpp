#include "os/settings.hpp"

#include <gtest/gtest.h>

#include <random>

#include "os/error.hpp"

namespace baton::os {
namespace {

Setting flag("BATON_TEST_FLAG", Setting::Type::kSwitch, "off", "");
Setting size("BATON_TEST_SIZE", Setting::Type::kNumber, "1", "");
Setting colour("BATON_TEST_COLOUR", Setting::Type::kChoice, "red", "", "red|green");

TEST(Settings, ReadAsPeopleTypeThem) {
  flag.set(" Yes\r\n");
  size.set("3 MiB");
  colour.set("GREEN");
  EXPECT_TRUE(flag.on());
  EXPECT_EQ(size.number(), 3 << 20);
  EXPECT_EQ(colour.number(), 1);
}

TEST(Settings, ABadValueIsNamedAndChangesNothing) {
  size.set("7");
  for (const char* text : {"-1", "1x", "1.5", "9999999999999999999", "9999999999G", ""}) {
    try {
      size.set(text);
      ADD_FAILURE() << text;
    } catch (const Error& error) {
      EXPECT_EQ(std::string(error.what()).find(fmt::format("BATON_TEST_SIZE is '{}'", text)), 0U);
    }
    EXPECT_EQ(size.number(), 7);
  }
}

TEST(Settings, RandomTextIsRefusedOrGivesANumberInRange) {
  constexpr std::string_view kLetters = "0199kKmGib -+.|\r\xff";
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string text(random() % 22, ' ');
    for (char& letter : text) letter = kLetters[random() % (round % 2 == 0 ? kLetters.size() : 5)];
    try {
      size.set(text);
    } catch (const Error& error) {
      ASSERT_EQ(error.cause(), Cause::kArgument);
    }
    ASSERT_GE(size.number(), 0);
  }
}

}  // namespace
}  // namespace baton::os
