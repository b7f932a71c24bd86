// Built twice, with a different PLUGIN_FUNCTION.

#include "keyway/dispatcher/scope.h"

[[gnu::noinline]] static void PLUGIN_FUNCTION() { const keyway::Scope scope("work"); }

extern "C" [[gnu::visibility("default")]] void Work() { PLUGIN_FUNCTION(); }
