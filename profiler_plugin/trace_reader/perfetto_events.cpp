#include "keyway/profiler_plugin/trace_reader/perfetto_events.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <new>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/base/casts.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/analysis/device_work.h"
#include "keyway/profiler_plugin/model/argument_table.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/batch_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_reader.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "keyway/profiler_plugin/trace_reader/proto_reader.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

namespace pf = perfetto;
using support::JsonString;

EmbeddedJson::EmbeddedJson(FileReader& file) : reader(file) {
  if (parser_.allocate(0, kMaxJsonDepth) != simdjson::SUCCESS) throw std::bad_alloc();
}

simdjson::dom::element EmbeddedJson::Parse(std::string text) {
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  simdjson::dom::element value;
  if (internal::Parse(parser_, text, value) != simdjson::SUCCESS) throw DamagedPerfetto();
  return value;
}

void EmbeddedJson::ReadEvent(std::string_view members) {
  reader.events.Read(Parse(absl::StrCat("{", members, R"(,"ts":0,"dur":0})")),
                     [] { return std::string_view(); });
}

Result& EmbeddedJson::ReadResult(std::string_view members) {
  auto& results = reader.file.data.results;
  const std::size_t count = results.size();
  ReadEvent(members);
  if (results.size() == count) throw DamagedPerfetto();
  return results.back();
}

void PerfettoLane::Describe(std::string_view members) {
  members_ = members;
  is_async_ = absl::StrContains(members, "\"id\"");
}

PerfettoLane::Role PerfettoLane::RoleOf(std::string_view key, Group group) {
  constexpr std::tuple<std::string_view, Group, Role> kRoles[] = {
      {"External id", kOwner, Role::kExternalId},
      {"Sequence number", kOwner, Role::kSequenceNumber},
      {"Fwd thread id", kOwner, Role::kForwardThread},
      {"Parent id", kOwner, Role::kParentId},
      {"Call stack", kOwner, Role::kDetail},
      {"Concrete Inputs", kOwner, Role::kDetail},
      {"Input type", kOwner, Role::kDetail},
      {"Input Strides", kOwner, Role::kDetail},
      {"Input Dims", kOwner, Role::kDetail},
      {"Call stack", kAllocation, Role::kDetail},
      {"Bytes", kAllocation, Role::kBytes},
      {"Addr", kAllocation, Role::kAddress},
      {"correlation", kLinked, Role::kCorrelation},
      {"Owner id", kLinked, Role::kOwnerId},
      {"bytes", kLinked, Role::kShared},
      {"finished", kLinked, Role::kShared}};
  for (const auto& [known_key, known_group, role] : kRoles) {
    if (key == known_key && group == known_group) return role;
  }
  if (group == kOwner && absl::StartsWith(key, kScopeArgumentPrefix)) return Role::kScopeArgument;
  return group == kLinked && !absl::c_linear_search(kTellingArguments, key) ? Role::kDetail
                                                                            : Role::kShared;
}

void PerfettoLane::Intern(std::string_view tables) {
  for (Field field; TakeField(tables, field);) {
    Table& table = field.number == pf::interned::kCategories        ? categories_
                   : field.number == pf::interned::kNames           ? names_
                   : field.number == pf::interned::kAnnotationNames ? keys_
                                                                    : strings_;
    // The writer counts iids up from 1, after a few that are fixed.
    const std::uint64_t iid = FindField(field.bytes, pf::interned::kIid).value;
    if (iid > ++table.count + 64) throw DamagedPerfetto();
    if (iid >= table.entries.size()) table.entries.resize(iid + 1);
    Interned& entry =
        table.entries[iid] = {std::string(FindField(field.bytes, pf::interned::kText).bytes)};
    if (entry.text == "cpu_op" || entry.text == "user_annotation") entry.group = kOwner;
    if (entry.text == "cpu_instant_event") entry.group = kAllocation;
    if (&table == &keys_)
      entry.roles = {RoleOf(entry.text, kOwner), RoleOf(entry.text, kAllocation),
                     RoleOf(entry.text, kLinked)};
  }
}

void PerfettoLane::ForgetKinds() {
  kinds_.clear();
  for (Interned& name : names_.entries) name.latest_kind = nullptr;
  for (Interned& key : keys_.entries) key.argument_name = 0;
}

void PerfettoLane::ReadAgain(std::string_view event) {
  const bool with_details = json_->reader.source.options().with_details;
  category_ = name_ = nullptr;
  kind_.clear();
  own_annotations_.clear();
  // Shared fields usually follow each other, and are then copied at once.
  const char* shared = event.data();
  Field field;
  for (const char* at = event.data(); TakeField(event, field); at = event.data()) {
    if (field.number == pf::event::kCategoryIid) {
      category_ = &categories_.At(field.value);
    } else if (field.number == pf::event::kNameIid) {
      name_ = &names_.At(field.value);
    } else if (field.number == pf::event::kAnnotation) {
      Field key;
      if (category_ == nullptr || !TakeField(field.bytes, key)) throw DamagedPerfetto();
      Interned& interned = keys_.At(key.value);
      const Role role = interned.roles[category_->group];
      if (role == Role::kShared || (role == Role::kDetail && with_details)) continue;
      if (role != Role::kDetail &&
          !TakeField(field.bytes, own_annotations_.emplace_back(&interned, Field()).second))
        throw DamagedPerfetto();
      kind_.append(std::exchange(shared, event.data()), at);
    } else if (field.number != pf::event::kType) {
      kind_.append(std::exchange(shared, event.data()), at);
    }
  }
  kind_.append(shared, event.data() - shared);
  if (category_ == nullptr || name_ == nullptr) throw DamagedPerfetto();
}

std::uint64_t PerfettoLane::Read(std::string_view event) {
  ReadAgain(event);
  if (category_->group != kOwner) return 0;
  ++last_id_;
  for (const auto& [key, value] : own_annotations_) {
    if (key->roles[kOwner] == Role::kExternalId) last_id_ = value.value;
  }
  return last_id_;
}

std::string_view PerfettoLane::TextOf(const Field& value) {
  return value.number == pf::annotation::kStringIid ? strings_.At(value.value).text : value.bytes;
}

std::string PerfettoLane::JsonOf(const Field& value) {
  const auto real = absl::bit_cast<double>(value.value);
  switch (value.number) {
    case pf::annotation::kBool:
      return value.value != 0 ? "true" : "false";
    case pf::annotation::kUnsigned:
      return absl::StrCat(value.value);
    case pf::annotation::kInt:
      return absl::StrCat(static_cast<std::int64_t>(value.value));
    case pf::annotation::kDouble:
      return std::isfinite(real) ? support::FormatDouble(real) : "null";
    default:
      return pf::IsJsonText(TextOf(value)) ? std::string(TextOf(value)) : JsonString(TextOf(value));
  }
}

Result& PerfettoLane::AddFirstOfKind() {
  std::string json = absl::StrCat(
      members_, R"(,"ph":")", category_->group == kAllocation ? "i" : "X", R"(","cat":)",
      JsonString(category_->text), R"(,"name":)", JsonString(name_->text), R"(,"args":{)");
  std::string_view fields = kind_;
  for (Field field; TakeField(fields, field);) {
    Field key;
    Field value;
    if (field.number != pf::event::kAnnotation) continue;
    if (!TakeField(field.bytes, key) || !TakeField(field.bytes, value)) throw DamagedPerfetto();
    absl::StrAppend(&json, json.back() == '{' ? "" : ",", JsonString(keys_.At(key.value).text), ":",
                    JsonOf(value));
  }
  Result& result = json_->ReadResult(json + "}");
  result.is_async = is_async_;
  // A scalar that differs on every call makes every event a kind of its own.
  constexpr std::size_t kMaxKinds = 1 << 16;
  if (kinds_.size() == kMaxKinds) ForgetKinds();
  // Only a damaged file gives these to more than one event.
  if (!result.is_adopted && result.sequence() == 0)
    name_->latest_kind = &*kinds_.emplace(kind_, result).first;
  return result;
}

void PerfettoLane::AddArgument(Interned& key, const Field& value, Result& result) {
  ProfileData& data = json_->reader.file.data;
  if (key.argument_name == 0)
    key.argument_name = data.strings.Add(key.text.substr(kScopeArgumentPrefix.size()));
  const auto real = absl::bit_cast<double>(value.value);
  ArgumentTable::Value held = static_cast<std::int64_t>(value.value);
  if (value.number == pf::annotation::kUnsigned && value.value > INT64_MAX) {
    held = value.value;
  } else if (value.number == pf::annotation::kDouble) {
    held = std::isfinite(real) ? real : std::numeric_limits<double>::quiet_NaN();
  } else if (value.number == pf::annotation::kString ||
             value.number == pf::annotation::kStringIid) {
    const std::string_view text = TextOf(value);
    held = pf::IsJsonText(text) ? ArgumentOf(json_->Parse(std::string(text)), data.strings)
                                : data.strings.Add(text);
  }
  data.arguments.Add(key.argument_name, held, result);
}

Index PerfettoLane::Add(std::int64_t ns, std::uint64_t external_id) {
  FileReader& reader = json_->reader;
  const Kinds::value_type*& kind = name_->latest_kind;
  if (kind == nullptr || kind->first != kind_) {
    const auto found = kinds_.find(kind_);
    kind = found != kinds_.end() ? &*found : nullptr;
  }
  Result& result = kind != nullptr ? reader.events.Append(kind->second) : AddFirstOfKind();
  result.start_ns = result.end_ns = ns;
  result.correlation_id = external_id;
  auto* const allocation = result.As<AllocationPayload>();
  for (const auto& [key, value] : own_annotations_) {
    const Role role = key->roles[category_->group];
    const auto integer = static_cast<std::int64_t>(value.value);
    if (role == Role::kSequenceNumber) reader.events.SetSequence(integer, false, result);
    if (role == Role::kForwardThread && result.sequence() != 0)
      reader.file.data.sequences[result.sequence()].is_backward = integer != 0;
    if (role == Role::kParentId) reader.events.SetParentId(value.value, result);
    if (role == Role::kScopeArgument && reader.source.options().with_details)
      AddArgument(*key, value, result);
    if (role == Role::kBytes && allocation != nullptr) allocation->bytes = integer;
    if (role == Role::kAddress && allocation != nullptr) allocation->address = value.value;
    if (role == Role::kCorrelation) result.correlation_id = value.value;
    if (role == Role::kOwnerId && result.As<DevicePayload>() != nullptr)
      reader.events.SetOwnerId(value.value, result);
  }
  return reader.file.data.IndexOf(result);
}

}  // namespace keyway::profiler::internal
