#include "keyway/profiler_plugin/explain/growth.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace keyway::profiler::internal {

void Growth::Add(std::int64_t step, std::int64_t value) {
  const Point point = std::exchange(held_back_, {step, value});
  if (point.step == 0) return;
  last_ = point;
  if (size_ == floors_.size()) {
    size_ /= 2;
    for (std::size_t i = 0; i < size_; ++i)
      floors_[i] = {floors_[2 * i].step,
                    std::min(floors_[2 * i].value, floors_[(2 * i) + 1].value)};
    ++doublings_;
  }
  if (size_ > 0 && point.step - floors_[size_ - 1].step < std::int64_t{1} << doublings_) {
    floors_[size_ - 1].value = std::min(floors_[size_ - 1].value, point.value);
  } else {
    floors_[size_++] = last_;
  }
}

double Growth::PerStep() const {
  if (size_ + 1 < kLeastValues) return 0;
  std::array<Point, 8> eighths{};
  for (std::size_t i = size_; i-- > 0;) {
    Point& eighth = eighths[i * 8 / size_];
    const bool is_first_seen = i + 1 == size_ || (i + 1) * 8 / size_ != i * 8 / size_;
    eighth = {floors_[i].step,
              is_first_seen ? floors_[i].value : std::min(eighth.value, floors_[i].value)};
  }
  const auto slope = [](Point from, Point to) {
    return (static_cast<double>(to.value) - static_cast<double>(from.value)) /
           static_cast<double>(to.step - from.step);
  };
  int rises = 0;
  for (std::size_t i = 3; i < 8; ++i) {
    if (eighths[i].value < eighths[i - 1].value) return 0;
    rises += eighths[i].value > eighths[i - 1].value ? 1 : 0;
  }
  const auto goes_on_at = [&](double rate) {
    return slope(eighths[6], eighths[7]) >= rate / 2 &&
           (last_.step == eighths[7].step || slope(eighths[7], last_) >= rate / 2);
  };
  // An even rise through the second half is growth, whatever has filled up before it.
  const double late = slope(eighths[4], eighths[7]);
  bool is_even = late > 0;
  for (std::size_t i = 5; i < 8; ++i)
    is_even &= std::abs(slope(eighths[i - 1], eighths[i]) - late) <= late / 10;
  if (is_even && goes_on_at(late)) return late;
  // A cache that is still filling up slows down, or stops.
  const double mean = slope(eighths[2], eighths[7]);
  return rises >= 4 && goes_on_at(mean) ? mean : 0;
}

}  // namespace keyway::profiler::internal
