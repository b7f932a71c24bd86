#ifndef KEYWAY_TESTS_DISPATCHER_LINK_ORDER_OP_H_
#define KEYWAY_TESTS_DISPATCHER_LINK_ORDER_OP_H_

#include "keyway/dispatcher/op.h"

inline constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
inline keyway::Op<const char*()> who{"link::who"};

#endif  // KEYWAY_TESTS_DISPATCHER_LINK_ORDER_OP_H_
