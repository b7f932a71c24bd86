#include "keyway/support/text.h"

#include <clocale>
#include <cstdlib>

#include "gtest/gtest.h"

namespace {

using keyway::support::DisplayWidth;
using keyway::support::FormatDouble;
using keyway::support::Printable;

TEST(TextTest, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(Printable("größe 日本 🙂"), "größe 日本 🙂");
  EXPECT_EQ(Printable("a\tb\n\x1b[2J\x7f"), R"(a\tb\n\x1b[2J\x7f)");
  EXPECT_EQ(Printable("\xc2\x9b"), R"(\xc2\x9b)");  // CSI as one character.
  // An overlong form, a surrogate, a code past U+10FFFF and a cut-off character.
  EXPECT_EQ(Printable("\xc0\xaf \xed\xa0\x80 \xf4\x90 \xe6\x97"),
            R"(\xc0\xaf \xed\xa0\x80 \xf4\x90 \xe6\x97)");
}

TEST(TextTest, MeasuresColumns) {
  EXPECT_EQ(DisplayWidth("größe"), 5U);
  EXPECT_EQ(DisplayWidth("日本🙂"), 6U);
  EXPECT_EQ(DisplayWidth("e\xcc\x81"), 1U);
  EXPECT_EQ(DisplayWidth(char32_t{0x10FFFF}), 1U);  // Never to be assigned.
}

TEST(TextTest, MeasuringLeavesTheLocaleAlone) {
  EXPECT_EQ(DisplayWidth("日本"), 4U);
  EXPECT_STREQ(std::setlocale(LC_CTYPE, nullptr), "C");
  EXPECT_EQ(MB_CUR_MAX, 1U);  // This one follows the thread's locale.
}

TEST(TextTest, FormatsDoublesShortly) {
  EXPECT_EQ(FormatDouble(0.1), "0.1");
  EXPECT_EQ(FormatDouble(0.1F), "0.1");
  EXPECT_EQ(FormatDouble(1.0 / 3), "0.3333333333333333");
  EXPECT_EQ(FormatDouble(1e300), "1e+300");
}

}  // namespace
