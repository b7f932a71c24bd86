#include "ops.h"

int main() { return add({{kCpu}, 1}, {{kCpu}, 2}).value == 3 ? 0 : 1; }
