#ifndef KEYWAY_DISPATCHER_SOURCE_LOCATION_H_
#define KEYWAY_DISPATCHER_SOURCE_LOCATION_H_

namespace keyway {

// Where something was registered or switched, for errors and the dispatch trace. Functions take it
// as a last, defaulted parameter; a framework's own wrapper can pass on its caller's.
struct SourceLocation {
  // As a default argument, the place of the call.
  static constexpr SourceLocation Here(const char* file = __builtin_FILE(),
                                       int line = __builtin_LINE()) {
    return {file, line};
  }

  const char* file;
  int line;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_SOURCE_LOCATION_H_
