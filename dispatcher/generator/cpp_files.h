// The text of the files that keyway-gen writes.

#ifndef KEYWAY_DISPATCHER_GENERATOR_CPP_FILES_H_
#define KEYWAY_DISPATCHER_GENERATOR_CPP_FILES_H_

#include <string>
#include <vector>

#include "keyway/dispatcher/generator/declarations.h"

namespace keyway::generator {

// In both, `stem` is the header's name without ".h".

// A file that includes it instantiates nothing. Each handle in `left_out` gets a macro that says
// so.
std::string HeaderText(const std::string& stem, const std::vector<std::string>& includes,
                       const std::vector<Declaration>& declarations,
                       const std::vector<std::string>& left_out);

// One text for each shard. Operators of one signature share a shard, since most of the time to
// compile one is spent once for each signature.
std::vector<std::string> SourceTexts(const std::string& stem, int shards,
                                     const std::vector<Declaration>& declarations);

}  // namespace keyway::generator

#endif  // KEYWAY_DISPATCHER_GENERATOR_CPP_FILES_H_
